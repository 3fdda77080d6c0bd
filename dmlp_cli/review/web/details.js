// The panel for the row in focus: a larger image, why it is here, its copies, and examples to compare it with.
import { chanceOf } from "dmlp/card";
import { byId, data, element, quiet, terms } from "dmlp/dom";
import { hasPicture, picture } from "dmlp/pictures";

const panel = byId("details");

function copies(card) {
  const figure = ({ row, id, given }) => element("figure", {}, picture(row, id), quiet(`${id}, given ${given || "no label"}`, "figcaption"));
  return [element("h2", {}, "This image and its copies"), element("div", { className: "strip copies" }, ...[card, ...card.copies].map(figure))];
}

function examples(card) {
  return card.choices.flatMap((choice, at) => {
    const shown = card.examples[at].filter(hasPicture).map((row) => picture(row, `A typical ${choice.label}`));
    const heading = element("h2", {}, `Typical of ${choice.label} `, quiet(chanceOf(choice)));
    return shown.length ? [heading, element("div", { className: "strip" }, ...shown)] : [];
  });
}

export function showDetails(card) {
  if (!card) return panel.replaceChildren();
  const facts = [["id", card.id], ["given", card.given || "no label"], ...card.reasons.map((reason) => [reason, data.meanings[reason]])];
  const parts = [
    element("button", { className: "close", onclick: () => panel.classList.remove("open") }, "Close"),
    ...(card.copies.length ? copies(card) : [picture(card.row, card.id)]),
    element("dl", {}, ...terms(facts)),
    ...examples(card),
    element("dl", {}, ...terms(card.columns)),
  ];
  panel.replaceChildren(...parts.filter(Boolean));
}

// On a narrow screen the panel is hidden until it is asked for. Gives whether it was.
export function openDetails() {
  const wasHidden = getComputedStyle(panel).display === "none";
  panel.classList.toggle("open", wasHidden);
  return wasHidden;
}
