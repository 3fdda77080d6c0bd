// The selected rows. Each is kept as it was shown, or as it stood when the view opened.
import { backend } from "dmlp/backend";
import { byId, count, signal } from "dmlp/dom";
import { showTrouble } from "dmlp/messages";
import { onCards, view } from "dmlp/view";

const selected = new Map();
const changed = signal();

export const isSelected = (row) => selected.has(row);
export const selection = () => [...selected.values()];
export const onSelection = changed.on;

// The rest of the queue is not offered, since it changes with every fit.
function paint() {
  const all = view.cards.length + (view.isQueue ? 0 : view.left);
  byId("bulk").hidden = !selected.size;
  byId("selected").textContent = `${count(selected.size)} selected`;
  Object.assign(byId("bulk-all"), { textContent: `Select all ${count(all)}${view.isQueue && view.left ? " shown" : ""}`, hidden: selected.size >= all });
}

export function select(rows, isOn = true) {
  rows.forEach((each) => (isOn ? selected.set(each.row, each) : selected.delete(each.row)));
  paint();
  changed.tell();
}

export const selectNone = () => select(selection(), false);

async function selectAll() {
  const own = view;
  const unshown = own.isQueue ? [] : own.rows.slice(own.cards.length);
  const outlines = unshown.length ? await backend.outlines(own.fit, unshown) : [];
  if (own === view && selected.size) select([...outlines, ...own.cards]);
}

byId("bulk-all").onclick = () => selectAll().catch((error) => showTrouble("load", error.message));
byId("bulk-clear").onclick = selectNone;
onCards(paint);
