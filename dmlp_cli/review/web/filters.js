// The controls that choose which rows are shown. The address holds their values, so a view can be reloaded or linked.
import { onNews } from "dmlp/backend";
import { byId, data, element, signal } from "dmlp/dom";

const COLUMN = "column:";
const TYPING_MS = 400;
const SHOWS = [["Not judged", undefined], ["Judged", "judged"], ["Judged in bulk", "bulk"], ["Not duplicates", "distinct"], ["All rows", "all"]];
const ORDERS = [["Most useful", undefined], ["Lowest label quality", "label_quality"], ["Highest outlier score", "outlier_score"]];
const SIDES = [["any", undefined], ["training", "training"], ["held out", "held_out"]];
const form = byId("filters");
const changed = signal();
const controls = new Map();
let shownAddress;

// A control with `isRare` is hidden unless it is in use.
function add(text, input, control, isRare) {
  const label = element("label", {}, text, input);
  form.append(label);
  controls.set(input.name, { ...control, set: (value) => (control.set(value), (label.hidden = isRare && value === undefined)) });
}

// Values are kept beside the options, since a blank one differs from no filter.
function menu(text, name, entries, { isOpen = false, isRare = false } = {}) {
  const select = element("select", { name }, ...entries.map(([shown]) => new Option(shown)));
  const values = entries.map(([, value]) => value);
  const offer = (value) => values.includes(value) || (values.push(value), select.append(new Option(value)));
  const set = (value) => (isOpen && offer(value), (select.selectedIndex = Math.max(0, values.indexOf(value))));
  add(text, select, { offer, get: () => values[select.selectedIndex], set }, isRare);
}

function box(text, name, isRare = false) {
  const input = element("input", { name, type: "search", autocomplete: "off" });
  add(text, input, { get: () => input.value.trim() || undefined, set: (value) => input.value.trim() === value || (input.value = value ?? "") }, isRare);
}

const anyOf = (values, blank) => [["any", undefined], ...values.map((value) => [value || blank, value])];
menu("Show", "show", SHOWS);
menu("Rows", "side", SIDES, { isRare: !data.has_held_out });
menu("Reason", "reason", anyOf(Object.keys(data.meanings)));
menu("Given class", "given", anyOf([...data.classes, ""], "(no label)"));
menu("New class", "label", anyOf(data.classes), { isOpen: true });
data.columns.forEach(([name, values]) => (values ? menu(name, COLUMN + name, anyOf(values, "(blank)")) : box(name, COLUMN + name)));
box("Id contains", "search");
box("Group", "group", true);
menu("Sort", "order", ORDERS);

const chosen = () => [...controls].map(([name, control]) => [name, control.get()]).filter(([, value]) => value !== undefined);
const setAll = (values) => controls.forEach((control, name) => control.set(values.get(name) ?? undefined));

// Told how many rows the overview counted, if the filters came from there.
export const onFilters = changed.on;

export function currentFilters() {
  const columns = chosen().filter(([name]) => name.startsWith(COLUMN)).map(([name, value]) => [name.slice(COLUMN.length), value]);
  return { ...Object.fromEntries(chosen().filter(([name]) => !name.startsWith(COLUMN))), ...(columns.length ? { columns } : {}) };
}

function readAddress() {
  setAll(new URLSearchParams((shownAddress = location.hash).slice(1)));
  byId("reset").hidden = !chosen().length;
}

function announce(expected) {
  const address = new URL(location.href);
  address.hash = new URLSearchParams(chosen());
  if (address.hash !== location.hash) history.pushState(null, "", address);
  readAddress();
  changed.tell(expected);
}

// A column of the user's table is named as in `columnFilter`.
export function filterBy(filters, expected) {
  setAll(new Map(Object.entries(filters)));
  announce(expected);
  byId("results").scrollIntoView({ block: "start" });
}

export const columnFilter = (name, value) => ({ [COLUMN + name]: value });

// Leaving a text box changes nothing if its text is already in force.
function apply() {
  if (`${new URLSearchParams(chosen())}` !== shownAddress.slice(1)) announce();
}

let typing;
form.oninput = (event) => {
  clearTimeout(typing);
  if (event.target.matches("input")) typing = setTimeout(apply, TYPING_MS);
};
form.onchange = (event) => {
  // A rejected row is judged, so the queue would hold none.
  if (event.target.name === "reason" && controls.get("reason").get() === "rejected") controls.get("show").set("all");
  apply();
};
form.onsubmit = (event) => event.preventDefault();
byId("reset").onclick = () => filterBy({});
byId("show-filters").onclick = (event) => {
  event.target.ariaExpanded = form.classList.toggle("open");
  form.scrollIntoView({ block: "center" });
};
addEventListener("popstate", () => location.hash !== shownAddress && (readAddress(), changed.tell()));
onNews((news) => news.classes?.slice(data.classes.length).forEach(controls.get("label").offer));
readAddress();
