// The cards on the page, and the one in focus. New ones are only added at the end, so none moves under the user's hand.
import { backend } from "dmlp/backend";
import { byId, count, data, several, signal } from "dmlp/dom";
import { showTrouble } from "dmlp/messages";

const PAGE = 20;
const CARDS_AHEAD = 8;
const gallery = byId("gallery");
const [focused, loaded] = [signal(), signal()];
let cardOf;

// The queue follows the purifier. Any other view has its `rows` and its `fit` fixed as it opens.
export let view = { cards: [], left: 0 };
// Undefined past the last card.
export let current;
export const onFocus = focused.on;
export const onCards = loaded.on;
export const shownCard = (row) => view.cards.find((card) => card.row === row);
export const columnCount = () => getComputedStyle(gallery).gridTemplateColumns.split(" ").length;

export function focusOn(card, takesFocus = true) {
  if (card !== current) {
    current?.node.classList.remove("current");
    current?.node.setAttribute("tabindex", -1);
    current = card;
    card?.node.classList.add("current");
    card?.node.setAttribute("tabindex", 0);
    focused.tell(card);
  }
  if (!takesFocus) return;
  if (card) card.node.focus({ preventScroll: true });
  else if (gallery.contains(document.activeElement)) document.activeElement.blur();
  if (!card || view.cards.length - view.cards.indexOf(card) <= CARDS_AHEAD) showMore();
}

export function goTo(card) {
  focusOn(card);
  (card?.node ?? byId("end")).scrollIntoView({ block: "nearest" });
}

export const move = (step) => goTo((current ? view.cards[view.cards.indexOf(current) + step] : view.cards.at(-1)) ?? current);
// After the last card none has the focus, so that one more key cannot replace its verdict.
export const goOn = () => goTo(view.cards[view.cards.indexOf(current) + 1]);

async function nextCards(own) {
  if (own.isQueue) return backend.queue(own.cards.map((card) => card.row), PAGE);
  if (!own.rows) Object.assign(own, await backend.matches(own.filters));
  const cards = await backend.cards(own.fit, own.rows.slice(own.cards.length, own.cards.length + PAGE));
  return { cards, left: own.rows.length - own.cards.length - cards.length };
}

function partHeld(total, expected) {
  if (data.is_served || data.cards.length === data.rows || expected === total) return "";
  const holds = expected === undefined ? `${count(data.cards.length)} of the ${count(data.rows)} rows` : `${count(total)} of the ${several(expected, "such row")}`;
  return ` This file holds only ${holds}. dmlp review has them all.`;
}

function describe({ cards, left, isQueue, expected }) {
  const total = cards.length + left;
  byId("matching").textContent = (isQueue ? `${several(total, "row")} in the queue.` : `${several(total, "row")} ${total === 1 ? "matches" : "match"}.`) + partHeld(total, expected);
  byId("shown").textContent = cards.length ? `Showing ${count(cards.length)} of ${count(total)}.` : "";
  byId("more").hidden = !left;
}

async function showMore() {
  const own = view;
  if (own.isLoading || (own.isLoaded && !own.left)) return;
  own.isLoading = true;
  try {
    const { cards, left } = await nextCards(own);
    if (own !== view) return;
    const added = cards.map(cardOf);
    own.cards.push(...added);
    gallery.append(...added.map((card) => card.node));
    Object.assign(own, { left, isLoaded: true });
    describe(own);
    showTrouble("load", "");
    loaded.tell(added);
    if (!current) focusOn(added[0], !document.activeElement.closest("#filters"));
  } catch (error) {
    showTrouble("load", error.message);
    byId("more").hidden = false;
  } finally {
    own.isLoading = false;
  }
}

// `makeCard` turns a row into a card. `expected` is how many rows the overview counted for these filters.
export function showView(filters, makeCard, expected) {
  cardOf = makeCard;
  view = { cards: [], left: 0, filters, expected, isQueue: !Object.keys(filters).length };
  // Without its old height the page would jump.
  gallery.style.minHeight = `${Math.min(innerHeight, gallery.offsetHeight)}px`;
  gallery.replaceChildren();
  byId("matching").textContent = "Loading…";
  focusOn(undefined, false);
  return showMore();
}

gallery.classList.toggle("plain", !data.has_pictures);
byId("more").onclick = showMore;
new IntersectionObserver(([end]) => end.isIntersecting && view.cards.length && showMore(), { rootMargin: "300px" }).observe(byId("end"));
