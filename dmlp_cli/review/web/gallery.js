// Joins the filters, the view and what each card's controls do.
import { makeCard } from "dmlp/card";
import { openDetails } from "dmlp/details";
import { currentFilters, onFilters } from "dmlp/filters";
import { actions } from "dmlp/judging";
import { isSelected, onSelection, select, selectNone } from "dmlp/selection";
import { onVerdicts } from "dmlp/verdicts";
import { focusOn, showView, view } from "dmlp/view";
import { zoomOnCard } from "dmlp/zoom";

let lastTicked = 0;

const paint = (card) => card.paint(isSelected(card.row));
const controls = {
  ...actions,
  look: () => openDetails() || zoomOnCard(),
  select(card, event) {
    const at = view.cards.indexOf(card);
    const from = event.shiftKey ? lastTicked : at;
    select(view.cards.slice(Math.min(from, at), Math.max(from, at) + 1), event.target.checked);
    lastTicked = at;
  },
};

function cardOf(row) {
  const card = makeCard(row, controls);
  // The card keeps the focus, so that a key never presses the button that was last clicked.
  card.node.addEventListener("click", () => focusOn(card), { capture: true });
  paint(card);
  return card;
}

export function showCards(expected) {
  lastTicked = 0;
  selectNone();
  return showView(currentFilters(), cardOf, expected);
}

onFilters(showCards);
onSelection(() => view.cards.forEach(paint));
onVerdicts((rows) => {
  const changed = new Set(rows);
  view.cards.filter((card) => [card, ...card.duplicates].some(({ row }) => changed.has(row))).forEach(paint);
});
