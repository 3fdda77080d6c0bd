// One row's card.
import { data, element, percent, quiet } from "dmlp/dom";
import { picture } from "dmlp/pictures";
import { isJudged, isPending, savedVerdict } from "dmlp/verdicts";

export const chanceOf = ({ chance }) => (chance > 0.99 ? ">99%" : chance < 0.01 ? "<1%" : percent(chance, 0));

function tags(card) {
  const tag = (text, title, kind = "") => element("span", { className: `tag ${kind}`, title }, text);
  return [
    card.is_random && tag("spot check", "Drawn at random. Judge it even if it looks right.", "neutral"),
    card.is_class_check && tag("class check", "Typical of a class that nobody has judged yet.", "neutral"),
    card.is_held_out && tag("held out", "A test or validation row.", "neutral"),
    ...card.reasons.filter((reason) => !["label", "rejected"].includes(reason)).map((reason) => tag(reason, data.meanings[reason])),
  ];
}

// `on` has what its controls do: choose(label), type(), reject(), select(event) and look().
export function makeCard(card, on) {
  const button = (className, key, text, note, onclick) =>
    element("button", { className, tabIndex: -1, onclick }, element("kbd", {}, key), element("span", {}, text), note && element("small", {}, note));
  const note = (choice) => (choice.label === card.given ? `given · ${chanceOf(choice)}` : chanceOf(choice));
  const choices = card.choices.map((choice, at) => button("choice", at + 1, choice.label, note(choice), () => on.choose(choice.label)));
  const other = button("other", "/", "Other…", "", on.type);
  const reject = button("reject", "X", "Reject", "", on.reject);
  const box = element("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${card.id}`, onclick: on.select });
  const node = element(
    "article",
    { className: "card", tabIndex: -1, ariaLabel: card.id },
    picture(card.row, card.id, on.look),
    box,
    element("div", { className: "about" }, Object.assign(quiet(card.id), { className: "quiet id" }), ...tags(card)),
    element("div", { className: "choices" }, ...choices),
    element("div", { className: "others" }, other, reject),
  );

  // Only a verdict that is on disk shows as one.
  function paint(isSelected) {
    const verdict = savedVerdict(card.row) ?? {};
    const isOther = Boolean(verdict.label) && !card.choices.some((choice) => choice.label === verdict.label);
    choices.forEach((choice, at) => (choice.ariaPressed = card.choices[at].label === verdict.label));
    other.ariaPressed = isOther;
    other.children[1].textContent = isOther ? verdict.label : "Other…";
    reject.ariaPressed = Boolean(verdict.is_rejected);
    box.checked = isSelected;
    const states = { judged: isJudged(verdict), rejected: Boolean(verdict.is_rejected), saving: isPending(card.row), selected: isSelected };
    Object.entries(states).forEach(([state, isOn]) => node.classList.toggle(state, isOn));
  }

  return { ...card, node, paint };
}
