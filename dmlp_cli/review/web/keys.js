// The keyboard. A key that is held down moves, and never judges.
import { canBeDistinct, isDroppedLeak } from "dmlp/buttons";
import { byId } from "dmlp/dom";
import { actions, undo } from "dmlp/judging";
import { isSelected, select, selectNone } from "dmlp/selection";
import { isJudged, latestVerdict, onFailure } from "dmlp/verdicts";
import { columnCount, current, goOn, move, view } from "dmlp/view";
import { isZoomedOnCard, zoomOnCard } from "dmlp/zoom";

// A failed save takes the focus back. A key that was on its way to the next card must not land on that one.
const REACTION_MS = 700;
let [lastKey, failedAt] = ["", -Infinity];
onFailure(() => (failedAt = performance.now()));

function choose(at) {
  if (!current.choices[at] || isDroppedLeak(current)) return;
  actions.choose(current, current.choices[at].label);
  goOn();
}

function confirm() {
  if (isJudged(latestVerdict(current.row)) || isDroppedLeak(current)) goOn();
  else choose(0);
}

function type() {
  const card = current;
  actions.type(card, () => card === current && goOn());
}

const MOVES = { ArrowRight: () => 1, ArrowLeft: () => -1, ArrowDown: columnCount, ArrowUp: () => -columnCount() };
const ANYWHERE = { Backspace: undo, u: undo, Escape: selectNone, "?": () => byId("help").showModal() };
const ON_A_CARD = {
  Enter: confirm,
  1: () => choose(0),
  2: () => choose(1),
  3: () => choose(2),
  x: () => (actions.reject(current), goOn()),
  t: type,
  "/": type,
  d: () => canBeDistinct(current) && actions.separate(current),
  Delete: () => actions.clear(current),
  z: zoomOnCard,
  " ": () => select([current], !isSelected(current.row)),
  a: () => select(view.cards),
};

function actionFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.altKey && !event.shiftKey ? undo : undefined;
  if (key in MOVES) return () => move(MOVES[key]());
  // A button that was reached by Tab keeps the two keys that press it.
  if (event.target.matches("button:not([tabindex='-1'])") && ["Enter", " "].includes(key)) return undefined;
  // On some layouts the digits' keys give other signs.
  return ANYWHERE[key] ?? (current && (ON_A_CARD[key] ?? ON_A_CARD[event.code.replace("Digit", "")]));
}

function isForADialog(event) {
  const open = [...document.querySelectorAll("dialog[open]")];
  return open.some((dialog) => dialog.id !== "zoom" || !isZoomedOnCard() || event.key === "Escape");
}

function focusCard() {
  if (current) current.node.focus({ preventScroll: true });
  else document.activeElement.blur();
}

addEventListener("keydown", (event) => {
  if (isForADialog(event) || event.target.matches("select, input:not(.card *)")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (event.key in MOVES) return action();
  if (event.repeat || (event.key !== lastKey && performance.now() - failedAt < REACTION_MS)) return;
  [lastKey, failedAt] = [event.key, -Infinity];
  action();
});
// A clicked button hands the focus back to the card, or the next Enter would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button:not(dialog *, .card *)") && focusCard(), { capture: true });
byId("show-help").onclick = () => (focusCard(), byId("help").showModal());
