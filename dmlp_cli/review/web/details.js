// The panel for the row in focus: a larger image, why it is here, its relatives, and examples to compare it with.
import { canBeDistinct, chanceOf, coveredBy, verdictButtons } from "dmlp/buttons";
import { byId, count, data, element, link, quiet, terms } from "dmlp/dom";
import { filterBy } from "dmlp/filters";
import { actions } from "dmlp/judging";
import { coverPage, onBack } from "dmlp/overlay";
import { hasPicture, picture } from "dmlp/pictures";
import { onVerdicts, savedVerdict } from "dmlp/verdicts";
import { onFocus } from "dmlp/view";
import { zoom, zoomOnCard } from "dmlp/zoom";

const panel = byId("details");
let painters = [];

const close = () => panel.classList.remove("open");
const zoomable = (row, description) => picture(row, description, () => zoom(row, description));

function distinctButton(image, card) {
  const button = element("button", { className: "distinct", onclick: () => actions.separate(image, card) }, "Not a duplicate");
  painters.push(() => (button.ariaPressed = Boolean(savedVerdict(image.row).is_distinct)));
  return button;
}

function group(card) {
  const figure = (image) => {
    const role = image === card ? "This image" : image.is_duplicate ? "Near-duplicate" : "Related";
    const side = data.has_held_out ? (image.is_held_out ? ", held out" : ", training") : "";
    const caption = element("figcaption", { className: "quiet" }, element("b", {}, role + side), `${image.id}, given ${image.given || "no label"}`);
    const shown = image === card ? picture(card.row, card.id, zoomOnCard) : zoomable(image.row, image.id);
    return element("figure", { className: image.is_held_out ? "held-out" : "" }, shown, caption, canBeDistinct(image) && distinctButton(image, card));
  };
  const all = link(`Show all ${count(card.group_size)}`, () => (close(), filterBy({ show: "all", group: card.group }, card.group_size)));
  const alone = link("Reject only this image, and keep its near-duplicates", () => actions.reject(card, true));
  painters.push(() => (alone.hidden = !coveredBy(card).length));
  return [element("h2", {}, `This ${data.has_boxes ? "box" : "image"} and its group `, all), element("div", { className: "strip relatives" }, ...[card, ...card.relatives].map(figure)), alone];
}

function examples(card) {
  return card.choices.flatMap((choice, at) => {
    const shown = card.examples[at].filter(hasPicture).map((row) => zoomable(row, `A typical ${choice.label}`));
    const heading = element("h2", {}, `Typical of ${choice.label} `, quiet(chanceOf(choice)));
    return shown.length ? [heading, element("div", { className: "strip" }, ...shown)] : [];
  });
}

function facts(card) {
  const scores = [["label quality", card.label_quality?.toFixed(3)], ["outlier score", card.outlier_score?.toFixed(2)]];
  return [
    ["id", card.id],
    ["given", card.given || "no label"],
    ["action", `${card.action}: ${data.rules[card.rule]}`],
    ...card.reasons.filter((reason) => reason !== "rejected").map((reason) => ["reason", `${reason}: ${data.meanings[reason]}`]),
    ...scores.filter(([, value]) => value),
  ];
}

function show(card) {
  painters = [];
  if (!card) return close(), panel.replaceChildren();
  const buttons = verdictButtons(card, actions);
  const parts = [
    element("button", { className: "close", onclick: close }, "Close"),
    ...(card.group && !data.has_boxes ? group(card) : [picture(card.row, card.id, zoomOnCard, "scene")]),
    buttons.node,
    element("dl", {}, ...terms(facts(card))),
    ...examples(card),
    ...(card.group && data.has_boxes ? group(card) : []),
    element("dl", {}, ...terms(card.columns)),
  ];
  painters.push(buttons.paint);
  painters.forEach((paint) => paint());
  panel.replaceChildren(...parts.filter(Boolean));
}

// On a narrow screen the panel is hidden until it is asked for. Gives whether it was.
export function openDetails() {
  if (getComputedStyle(panel).display !== "none") return false;
  coverPage();
  panel.classList.add("open");
  panel.scrollTop = 0;
  return true;
}

onFocus(show);
onVerdicts(() => painters.forEach((paint) => paint()));
onBack(close);
