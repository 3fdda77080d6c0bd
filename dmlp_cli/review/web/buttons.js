// The buttons that judge one row. Its card has them, and so do the details and the full image.
import { count, element, percent, wrapping } from "dmlp/dom";
import { hasFailed, isJudged, latestVerdict, savedVerdict } from "dmlp/verdicts";

export const chanceOf = ({ chance }) => (chance > 0.99 ? ">99%" : chance < 0.01 ? "<1%" : percent(chance, 0));
// A label would not bring such a row back, so it takes none.
export const isDroppedLeak = (card, verdict = latestVerdict(card.row)) => card.rule === "leak" && !verdict.is_distinct;
export const canBeDistinct = (image) => latestVerdict(image.row).is_distinct || image.reasons.some((reason) => ["duplicate", "leak"].includes(reason));
// The near-duplicates that rejecting the card rejects too.
export const coveredBy = (card) => card.duplicates.filter(({ row }) => !latestVerdict(row).is_distinct && !isJudged(latestVerdict(row)));

// `on` has what they do: choose(card, label), type(card), reject(card) and separate(card).
export function verdictButtons(card, on) {
  const button = (className, key, text, note, onclick) =>
    element("button", { className, tabIndex: -1, onclick }, element("kbd", {}, key), element("span", {}, ...wrapping(text)), note && element("small", {}, note));
  const note = (choice) => (choice.label === card.given ? `given · ${chanceOf(choice)}` : chanceOf(choice));
  const choices = card.choices.map((choice, at) => button("choice", at + 1, choice.label, note(choice), () => on.choose(card, choice.label)));
  const other = button("other", "/", "Other…", "", () => on.type(card));
  const reject = button("reject", "X", "Reject", "", () => on.reject(card));
  const distinct = canBeDistinct(card) && button("distinct", "D", "Not a duplicate", "", () => on.separate(card));
  const leak = card.rule === "leak" && element("p", { className: "quiet leak" }, "Dropped as a copy of a held-out image.");
  const failure = element("p", { className: "failure" }, "Not saved. Try again.");
  const node = element("div", { className: "verdicts" }, leak, ...choices, element("div", { className: "others" }, other, reject), distinct, failure);

  // Only a verdict that is on disk shows as one.
  function paint() {
    const verdict = savedVerdict(card.row);
    const isDropped = isDroppedLeak(card, verdict);
    const label = isDropped ? "" : verdict.label;
    const isOther = Boolean(label) && !card.choices.some((choice) => choice.label === label);
    choices.forEach((choice, at) => Object.assign(choice, { ariaPressed: card.choices[at].label === label, disabled: isDropped }));
    Object.assign(other, { ariaPressed: isOther, disabled: isDropped });
    other.children[1].replaceChildren(...wrapping(isOther ? label : "Other…"));
    reject.ariaPressed = Boolean(verdict.is_rejected);
    const covered = verdict.is_rejected ? card.duplicates.filter(({ row }) => savedVerdict(row).is_rejected) : coveredBy(card);
    reject.children[1].textContent = covered.length ? `Reject all ${count(covered.length + 1)}` : "Reject";
    if (distinct) distinct.ariaPressed = Boolean(verdict.is_distinct);
    if (leak) leak.style.visibility = isDropped ? "" : "hidden";
    failure.hidden = !hasFailed(card.row);
  }

  paint();
  return { node, paint };
}
