// The keyboard. A key that is held down moves, and never judges.
import { byId } from "dmlp/dom";
import { columnCount, current, focusOn, judge, move, shownCards } from "dmlp/gallery";
import { pickClass } from "dmlp/picker";
import { zoom } from "dmlp/pictures";
import { isSelected, select, selectNone } from "dmlp/selection";
import { isJudged, latestVerdict, undo } from "dmlp/verdicts";

function judgeAndGoOn(verdict) {
  if (verdict) judge(current, verdict);
  move(1);
}

function choose(at) {
  if (current.choices[at]) judgeAndGoOn({ label: current.choices[at].label });
}

function goBack() {
  const row = undo();
  const card = shownCards().find((each) => each.row === row);
  if (card) focusOn(card);
  move(0);
}

const MOVES = { ArrowRight: () => 1, ArrowLeft: () => -1, ArrowDown: columnCount, ArrowUp: () => -columnCount() };
const ANYWHERE = { Backspace: goBack, u: goBack, Escape: selectNone, "?": () => byId("help").showModal() };
const ON_A_CARD = {
  Enter: () => (isJudged(latestVerdict(current.row)) ? move(1) : choose(0)),
  1: () => choose(0),
  2: () => choose(1),
  3: () => choose(2),
  x: () => judgeAndGoOn({ is_rejected: true }),
  t: () => pickClass(judgeAndGoOn),
  "/": () => pickClass(judgeAndGoOn),
  Delete: () => isJudged(latestVerdict(current.row)) && judge(current, {}),
  z: () => zoom(current.row, current.id),
  " ": () => select([current], !isSelected(current.row)),
  a: () => select(shownCards()),
};

function actionFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.altKey && !event.shiftKey ? goBack : undefined;
  if (key in MOVES) return () => move(MOVES[key]());
  // Outside the cards, a button keeps the two keys that press it.
  if (event.target.matches("button:not(.card *)") && ["Enter", " "].includes(key)) return undefined;
  // On some layouts the digits' keys give other signs.
  return ANYWHERE[key] ?? (current && (ON_A_CARD[key] ?? ON_A_CARD[event.code.replace("Digit", "")]));
}

addEventListener("keydown", (event) => {
  if (event.target.closest("dialog") || event.target.matches("select, input:not(.card *)")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key in MOVES) action();
});
byId("undo").onclick = goBack;
