// The selected rows, and the bar that judges them all at once.
import { backend } from "dmlp/backend";
import { byId, count, showTrouble } from "dmlp/dom";
import { currentFilters } from "dmlp/filters";
import { pickClass } from "dmlp/picker";
import { decide } from "dmlp/verdicts";

const selected = new Map();
const listeners = [];
let matching = 0;

export const isSelected = (row) => selected.has(row);
export const onSelection = (listener) => listeners.push(listener);

export function select(cards, isOn = true) {
  cards.forEach((card) => (isOn ? selected.set(card.row, card) : selected.delete(card.row)));
  byId("bulk").hidden = !selected.size;
  byId("selected").textContent = `${count(selected.size)} selected`;
  Object.assign(byId("bulk-all"), { textContent: `Select all ${count(matching)}`, hidden: selected.size >= matching });
  listeners.forEach((listener) => listener());
}

export const selectNone = () => select([...selected.values()], false);

export function setMatching(rows) {
  matching = rows;
}

// A verdict in bulk is never part of the random sample.
function judgeAll(verdictOn) {
  const changes = [...selected.values()].map((card) => ({ row: card.row, sampled: card.is_random ? "passed" : "targeted", ...verdictOn(card) }));
  decide(changes.filter((change) => change.label || change.is_rejected));
  selectNone();
}

byId("bulk-confirm").onclick = () => judgeAll((card) => ({ label: card.choices[0]?.label }));
byId("bulk-keep").onclick = () => judgeAll((card) => ({ label: card.given }));
byId("bulk-reject").onclick = () => judgeAll(() => ({ is_rejected: true }));
byId("bulk-relabel").onclick = () => pickClass((option) => judgeAll(() => option));
byId("bulk-clear").onclick = selectNone;
byId("bulk-all").onclick = () =>
  backend.everything(currentFilters()).then(
    (cards) => select(cards.filter((card) => !isSelected(card.row))),
    (error) => showTrouble(error.message),
  );
