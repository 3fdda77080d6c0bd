// One verdict for all the selected rows. It is never part of the random sample.
import { ask } from "dmlp/ask";
import { isDroppedLeak } from "dmlp/buttons";
import { byId, count, element, several } from "dmlp/dom";
import { showNotice } from "dmlp/messages";
import { pickClass } from "dmlp/picker";
import { select, selection, selectNone } from "dmlp/selection";
import { decide } from "dmlp/steps";
import { isInForce, isJudged, latestVerdict } from "dmlp/verdicts";
import { view } from "dmlp/view";

const MOST_REJECTED_UNASKED = 20;

// Following dmlp's doubts about held-out labels, by changing or rejecting them, would flatter a test score.
const isDisputedTestRow = (each) => each.is_held_out && each.is_disputed;

async function send(rows, verdictOn, replaces) {
  const own = view;
  const changes = rows.map((each) => ({ row: each.row, sampled: each.is_random ? "passed" : "bulk", only_if_unjudged: !replaces, ...verdictOn(each) }));
  selectNone();
  const isSaved = await decide(changes, rows[0].id ?? "these rows");
  if (!isSaved && own === view) select(rows);
}

// `verb` names the action, and `followsModel` says whether it could pass dmlp's own opinion off as a person's.
function judgeAll(verb, verdictOn, followsModel) {
  const notes = [];
  let rows = selection();

  function leaveOut(isLeftOut, why) {
    const others = rows.filter((each) => !isLeftOut(each));
    if (others.length < rows.length) notes.push(`Left out: ${why(rows.length - others.length)}.`);
    rows = others;
  }

  leaveOut((each) => !isJudged(verdictOn(each)), (size) => `${several(size, "row")} with no such label`);
  leaveOut((each) => verdictOn(each).label && isDroppedLeak(each), (size) => several(size, "dropped leak"));
  leaveOut((each) => followsModel && isDisputedTestRow(each), (size) => `${several(size, "held-out row")} that dmlp disputes. Judge those one by one`);
  const open = rows.filter(({ row }) => !isJudged(latestVerdict(row)));
  const clashing = rows.filter((each) => isJudged(latestVerdict(each.row)) && !isInForce({ row: each.row, ...verdictOn(each) }));
  const shown = new Set(view.cards.map((card) => card.row));
  const unshown = [...open, ...clashing].filter(({ row }) => !shown.has(row)).length;
  const rejected = open.filter((each) => verdictOn(each).is_rejected);
  const heldOut = rejected.filter((each) => each.is_held_out).length;

  if (!(unshown || clashing.length || heldOut || rejected.length > MOST_REJECTED_UNASKED)) {
    showNotice(notes.join(" "));
    return open.length ? send(open, verdictOn, false) : selectNone();
  }
  if (unshown) notes.unshift(`${count(unshown)} of them ${unshown > 1 ? "have" : "has"} not been shown.`);
  if (heldOut) notes.push(`${count(heldOut)} ${heldOut > 1 ? "are" : "is"} held out. Reject those only if they do not belong, or a test score will be too high.`);
  if (clashing.length) notes.push(`${count(clashing.length)} already ${clashing.length > 1 ? "have" : "has"} another verdict.`);
  const answers = [
    open.length > 0 && [clashing.length ? `Only the ${count(open.length)} without a verdict` : `Yes, all ${count(open.length)}`, () => send(open, verdictOn, false)],
    clashing.length > 0 && [`Replace ${several(clashing.length, "verdict")}${open.length ? " too" : ""}`, () => send([...open, ...clashing], verdictOn, true)],
  ];
  ask(`${verb} ${several(open.length + clashing.length, "image")}?`, notes.map((note) => element("p", {}, note)), answers.filter(Boolean));
}

function clearAll() {
  const rows = selection().filter(({ row }) => isJudged(latestVerdict(row)) && !latestVerdict(row).is_from_table);
  if (!rows.length) return showNotice("None of these has a verdict to take back.");
  ask(`Take back ${several(rows.length, "verdict")}?`, [], [["Take back", () => send(rows, () => ({}), true)]]);
}

byId("bulk-confirm").onclick = () => judgeAll("Confirm the first choice on", (each) => ({ label: each.first }), true);
byId("bulk-keep").onclick = () => judgeAll("Keep the given label on", (each) => ({ label: each.given }), false);
byId("bulk-reject").onclick = () => judgeAll("Reject", () => ({ is_rejected: true }), true);
byId("bulk-relabel").onclick = () => pickClass((option) => judgeAll(`Give the label “${option.label}” to`, () => option, false));
byId("bulk-take-back").onclick = clearAll;
