// Type a class. The text completes to an existing one, and a new one takes a clear yes.
import { byId, data, element } from "dmlp/dom";
import { classes } from "dmlp/verdicts";

const MOST_SHOWN = 50;
const UNFIT_NAME = new RegExp(data.unfit_name, "u");
const [dialog, input, list, question] = ["picker", "typed", "matches", "new-class"].map(byId);
let options = [];
// -1 until something is typed or chosen, so that a stray Enter gives no verdict.
let marked = -1;
let onChosen;

function mark(at) {
  marked = Math.max(-1, Math.min(at, options.length - 1));
  [...list.children].forEach((item, place) => (item.ariaSelected = place === marked));
  input.setAttribute("aria-activedescendant", `match-${marked}`);
  list.children[marked]?.scrollIntoView({ block: "nearest" });
}

function listMatches() {
  const typed = input.value.trim();
  const lower = typed.toLowerCase();
  const rank = (name) => (name === typed ? 0 : name.toLowerCase() === lower ? 1 : name.toLowerCase().startsWith(lower) ? 2 : 3);
  const found = classes.filter((name) => name.toLowerCase().includes(lower)).sort((first, second) => rank(first) - rank(second));
  options = found.slice(0, MOST_SHOWN).map((label) => ({ label }));
  if (typed && !found.some((name) => rank(name) < 2)) options.push({ label: typed, is_new_class: true });
  const text = ({ label, is_new_class }) => (is_new_class ? `Add a new class “${label}”…` : label);
  list.replaceChildren(...options.map((option, at) => element("li", { id: `match-${at}`, role: "option", onclick: () => take(option) }, text(option))));
  list.hidden = false;
  question.hidden = true;
  mark(typed ? 0 : -1);
}

function finish(option) {
  dialog.close();
  onChosen(option);
}

function take(option) {
  if (!option.is_new_class) return finish(option);
  const isUnfit = UNFIT_NAME.test(option.label);
  const ending = isUnfit ? "would read as several labels. Choose a name without commas or brackets." : "is not a class of this data set. Add it?";
  byId("question").textContent = `“${option.label}” ${ending}`;
  Object.assign(byId("accept-class"), { hidden: isUnfit, onclick: () => finish(option) });
  list.hidden = true;
  question.hidden = false;
  byId("refuse-class").focus();
}

export function pickClass(then) {
  onChosen = then;
  input.value = "";
  dialog.showModal();
  listMatches();
}

input.maxLength = data.longest_name;
input.oninput = listMatches;
input.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  event.stopPropagation();
  if (step) mark(marked + step);
  else if (options[marked] && !event.repeat) take(options[marked]);
};
byId("refuse-class").onclick = () => {
  listMatches();
  input.select();
};
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
