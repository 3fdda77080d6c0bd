// One row's card.
import { isDroppedLeak, verdictButtons } from "dmlp/buttons";
import { data, element, wrapping } from "dmlp/dom";
import { picture } from "dmlp/pictures";
import { hasFailed, isJudged, isPending, savedVerdict } from "dmlp/verdicts";

function tags(card) {
  const tag = (text, title, kind = "") => element("span", { className: `tag ${kind}`, title }, text);
  return [
    card.is_random && tag("spot check", "Drawn at random. Judge it even if it looks right.", "neutral"),
    card.is_class_check && tag("class check", "Typical of a class that nobody has judged yet.", "neutral"),
    card.is_held_out && tag("held out", "A test or validation row.", "neutral"),
    card.group && !data.has_boxes && tag(`group of ${card.group_size}`, "Related images. The details show them.", "neutral"),
    ...card.reasons.filter((reason) => !["label", "rejected"].includes(reason)).map((reason) => tag(reason, data.meanings[reason])),
  ];
}

// `on` has what the verdict buttons do, and clear(card), select(card, event) and look(card).
export function makeCard(row, on) {
  const card = { ...row, paint };
  const buttons = verdictButtons(card, on);
  const box = element("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${card.id}`, onclick: (event) => on.select(card, event) });
  const clear = element("button", { className: "clear", tabIndex: -1, onclick: () => on.clear(card) }, "Take back");
  const about = element("div", { className: "about" }, element("span", { className: "quiet id" }, ...wrapping(card.id)), ...tags(card));
  card.node = element("article", { className: "card", tabIndex: -1, ariaLabel: card.id }, picture(card.row, card.id, () => on.look(card)), box, clear, about, buttons.node);

  function paint(isSelected) {
    const verdict = savedVerdict(card.row);
    buttons.paint();
    box.checked = isSelected;
    clear.hidden = !isJudged(verdict) || Boolean(verdict.is_from_table);
    const judged = Boolean(verdict.is_rejected || (verdict.label && !isDroppedLeak(card, verdict)));
    const states = { judged, rejected: Boolean(verdict.is_rejected), saving: isPending(card.row), failed: hasFailed(card.row), selected: isSelected };
    Object.entries(states).forEach(([state, isOn]) => card.node.classList.toggle(state, isOn));
  }

  return card;
}
