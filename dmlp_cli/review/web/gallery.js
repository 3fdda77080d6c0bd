// The cards on the page. New ones are only ever added at the end, so none moves under the user's hand.
import { backend } from "dmlp/backend";
import { makeCard } from "dmlp/card";
import { openDetails, showDetails } from "dmlp/details";
import { byId, count, data, showTrouble } from "dmlp/dom";
import { currentFilters, onFilters } from "dmlp/filters";
import { pickClass } from "dmlp/picker";
import { zoom } from "dmlp/pictures";
import { isSelected, onSelection, select, selectNone, setMatching } from "dmlp/selection";
import { decide, isJudged, latestVerdict, onVerdicts } from "dmlp/verdicts";

const PAGE = 20;
const CARDS_AHEAD = 8;
const gallery = byId("gallery");
let view = { cards: [], left: 0 };
let lastTicked = 0;

export let current;
export const shownCards = () => view.cards;
export const columnCount = () => getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
const paint = (card) => card.paint(isSelected(card.row));

export function focusOn(card, takesFocus = true) {
  if (card !== current) {
    current?.node.classList.remove("current");
    current?.node.setAttribute("tabindex", -1);
    current = card;
    card?.node.classList.add("current");
    card?.node.setAttribute("tabindex", 0);
    showDetails(card);
  }
  if (!card || !takesFocus) return;
  card.node.focus({ preventScroll: true });
  if (view.cards.length - view.cards.indexOf(card) <= CARDS_AHEAD) showMore();
}

export function move(step) {
  const card = view.cards[view.cards.indexOf(current) + step] ?? current;
  focusOn(card);
  card?.node.scrollIntoView({ block: "nearest" });
}

export function judge(card, verdict) {
  const isPassed = (other) => other.is_random && !isJudged(latestVerdict(other.row));
  const passedOver = view.cards.slice(0, view.cards.indexOf(card)).filter(isPassed);
  const sampled = card.is_random && isJudged(verdict) ? "random" : "targeted";
  decide([{ row: card.row, sampled, ...verdict }], passedOver.map((other) => other.row));
}

// A second click on the same button takes the verdict back.
function controlsOf(find) {
  const now = () => latestVerdict(find().row) ?? {};
  return {
    choose: (label) => judge(find(), now().label === label ? {} : { label }),
    reject: () => judge(find(), now().is_rejected ? {} : { is_rejected: true }),
    type: () => pickClass((option) => judge(find(), option)),
    look: () => openDetails() || zoom(find().row, find().id),
    select(event) {
      const at = view.cards.indexOf(find());
      const from = event.shiftKey ? lastTicked : at;
      select(view.cards.slice(Math.min(from, at), Math.max(from, at) + 1), event.target.checked);
      lastTicked = at;
    },
  };
}

function add(row) {
  const card = makeCard(row, controlsOf(() => card));
  // The card keeps the focus, so that a key never presses the button that was last clicked.
  card.node.addEventListener("click", () => focusOn(card), { capture: true });
  paint(card);
  view.cards.push(card);
  gallery.append(card.node);
}

async function showMore() {
  const own = view;
  if (own.isLoading || (own.cards.length && !own.left)) return;
  own.isLoading = true;
  try {
    const { cards, left } = await backend.cards(own.filters, own.cards.map((card) => card.row), PAGE);
    if (own !== view) return;
    cards.forEach(add);
    own.left = left;
    setMatching(own.cards.length + left);
    const part = data.is_served || data.cards.length === data.rows ? "" : ` This file holds ${count(data.cards.length)} of the ${count(data.rows)} rows.`;
    byId("shown").textContent = (own.cards.length ? `Showing ${count(own.cards.length)} of ${count(own.cards.length + left)}.` : "No rows.") + part;
    byId("more").hidden = !left;
  } catch (error) {
    showTrouble(error.message);
  } finally {
    own.isLoading = false;
  }
}

export async function showCards(keepsFocus = false) {
  view = { cards: [], left: 0, filters: currentFilters() };
  gallery.replaceChildren();
  selectNone();
  await showMore();
  focusOn(view.cards[0], !keepsFocus);
}

gallery.classList.toggle("plain", !data.has_pictures);
byId("more").onclick = showMore;
new IntersectionObserver(([end]) => end.isIntersecting && view.cards.length && showMore(), { rootMargin: "300px" }).observe(byId("end"));
onFilters(showCards);
onSelection(() => view.cards.forEach(paint));
onVerdicts((rows) => {
  const changed = new Set(rows);
  view.cards.filter((card) => changed.has(card.row)).forEach(paint);
});
