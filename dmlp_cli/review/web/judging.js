// What a person can say about one row, and Undo. Saying the same again changes nothing.
import { ask } from "dmlp/ask";
import { coveredBy, isDroppedLeak } from "dmlp/buttons";
import { byId, element, several } from "dmlp/dom";
import { showNotice } from "dmlp/messages";
import { pickClass } from "dmlp/picker";
import { picture } from "dmlp/pictures";
import { decide, lastStep, standingPairs, takeBack } from "dmlp/steps";
import { isJudged, latestVerdict, onFailure, onVerdicts } from "dmlp/verdicts";
import { goTo, shownCard, view } from "dmlp/view";

const PICTURES_ASKED_ABOUT = 4;

function judge(card, verdict, others = []) {
  const isPassed = ({ row, is_random }) => is_random && !isJudged(latestVerdict(row)) && latestVerdict(row).sampled !== "random";
  const passedOver = view.cards.slice(0, Math.max(0, view.cards.indexOf(card))).filter(isPassed);
  const notes = passedOver.map(({ row }) => ({ row, sampled: "random", only_if_unjudged: true }));
  const sampled = card.is_random && isJudged(verdict) ? "random" : "targeted";
  const covered = others.map(({ row }) => ({ row, sampled: "targeted", only_if_unjudged: isJudged(verdict), ...verdict }));
  decide([{ row: card.row, sampled, ...verdict }, ...covered], card.id, notes);
}

// `then` runs once the verdict is given.
export const actions = {
  choose: (card, label) => isDroppedLeak(card) || judge(card, { label }),
  type: (card, then) => isDroppedLeak(card) || pickClass((option) => (judge(card, option), then?.())),
  reject: (card, isAlone = false) => judge(card, { is_rejected: true }, isAlone ? [] : coveredBy(card)),
  separate(image, card = image) {
    const is_distinct = !latestVerdict(image.row).is_distinct;
    const same = [card, ...card.relatives].find((other) => other.row !== image.row && other.digest && other.digest === image.digest);
    showNotice(is_distinct && same ? `${image.id} is the very same file as ${same.id}. Undo this, unless you want both used.` : "");
    decide([{ row: image.row, is_distinct }], image.id);
  },
  clear(card) {
    const verdict = latestVerdict(card.row);
    const covered = verdict.is_rejected ? card.duplicates.filter(({ row }) => latestVerdict(row).is_rejected) : [];
    if (verdict.is_from_table) showNotice("This verdict is from a --val table. Give another, or take it back in that table.");
    else if (isJudged(verdict)) judge(card, {}, covered);
    // A rejected image leaves its set at the next fit, and is then only a relative.
    const rejected = card.relatives.filter(({ row }) => latestVerdict(row).is_rejected).map(({ id }) => id);
    if (verdict.is_rejected && rejected.length) showNotice(`Of its group, these stay rejected: ${rejected.join(", ")}.`);
  },
};

export function undo() {
  const step = lastStep();
  if (!step) return;
  const rows = standingPairs(step).map(([change]) => change.row);
  const shown = new Set(view.cards.flatMap((card) => [card, ...card.duplicates, ...card.relatives]).map(({ row }) => row));
  const unseen = rows.filter((row) => !shown.has(row));

  function act() {
    takeBack(step).then(paintUndo);
    paintUndo();
    if (!rows.length) showNotice(`Your change to ${step.id} is no longer in force, so nothing was undone.`);
    const card = shownCard(step.pairs[0][0].row);
    if (card) goTo(card);
  }

  if (!unseen.length) return act();
  const what = rows.length > 1 ? `your changes to ${several(rows.length, "image")}` : `your last change to ${step.id}`;
  const pictures = element("div", { className: "strip" }, ...unseen.slice(0, PICTURES_ASKED_ABOUT).map((row) => picture(row, "", null)));
  ask(`Undo ${what}?`, [element("p", {}, `${several(unseen.length, "image")} of this step ${unseen.length > 1 ? "are" : "is"} not on the page.`), pictures], [["Undo", act]]);
}

export const paintUndo = () => (byId("undo").disabled = !lastStep());

byId("undo").onclick = undo;
onVerdicts(paintUndo);
// The same key then tries again on the same image.
onFailure((row) => shownCard(row) && goTo(shownCard(row)));
