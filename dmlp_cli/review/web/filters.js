// The controls that choose which rows are shown.
import { onNews } from "dmlp/backend";
import { byId, data, element } from "dmlp/dom";

const form = byId("filters");
const listeners = [];
const JUDGED = [["Queue", false], ["Judged", true], ["All rows", undefined]];

function control(text, input) {
  form.append(element("label", {}, text, input));
  return input;
}

// Values are kept beside the options, since a blank one differs from no filter.
function menu(text, name, entries) {
  const select = control(text, element("select", { name }));
  const values = [];
  const add = ([shown, value]) => values.includes(value) || (values.push(value), select.append(new Option(shown)));
  entries.forEach(([shown, value]) => (values.push(value), select.append(new Option(shown))));
  return { add, get: () => values[select.selectedIndex], set: (value) => (select.selectedIndex = Math.max(0, values.indexOf(value))) };
}

function box(text, name) {
  const input = control(text, element("input", { name, type: "search", autocomplete: "off" }));
  return { get: () => input.value.trim() || undefined, set: (value) => (input.value = value ?? "") };
}

const anyOf = (values, blank) => [["any", undefined], ...values.map((value) => [value || blank, value])];
const own = {
  judged: menu("Show", "judged", JUDGED),
  reason: menu("Reason", "reason", anyOf(Object.keys(data.meanings))),
  given: menu("Given class", "given", anyOf([...data.classes, ""], "(no label)")),
  label: menu("New class", "label", anyOf(data.classes)),
};
const columns = data.columns.map(([name, values]) => [name, values ? menu(name, `column:${name}`, anyOf(values, "(blank)")) : box(name, `column:${name}`)]);
own.search = box("Id contains", "search");
const reset = element("button", { type: "button", hidden: true, onclick: () => filterBy({ judged: false }) }, "Back to the queue");
form.append(reset);

export const onFilters = (listener) => listeners.push(listener);

export function currentFilters() {
  const chosen = (controls) => controls.map(([name, each]) => [name, each.get()]).filter(([, value]) => value !== undefined);
  const byColumn = chosen(columns);
  return { ...Object.fromEntries(chosen(Object.entries(own))), ...(byColumn.length ? { columns: byColumn } : {}) };
}

function announce(isByHand) {
  reset.hidden = JSON.stringify(currentFilters()) === JSON.stringify({ judged: false });
  listeners.forEach((listener) => listener(isByHand));
}

export function filterBy(filters) {
  Object.entries(own).forEach(([name, each]) => each.set(filters[name]));
  columns.forEach(([name, each]) => each.set(new Map(filters.columns).get(name)));
  announce(false);
  form.scrollIntoView({ block: "center" });
}

form.onchange = (event) => {
  // A rejected row is judged, so the queue would hold none.
  if (event.target.name === "reason" && own.reason.get() === "rejected") own.judged.set(undefined);
  announce(true);
};
form.onsubmit = (event) => event.preventDefault();
byId("show-filters").onclick = (event) => (event.target.ariaExpanded = form.classList.toggle("open"));
onNews((news) => news.classes?.slice(data.classes.length).forEach((name) => own.label.add([name, name])));
