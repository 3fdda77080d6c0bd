// The data set as a whole. A reason, a source or a cell of the matrix leads to its rows.
import { onNews } from "dmlp/backend";
import { byId, count, data, element, link as plainLink, percent, quiet, wrapping } from "dmlp/dom";
import { columnFilter, filterBy } from "dmlp/filters";

const MOST_CLASSES_LISTED = 300;
const [section, toggle] = [byId("overview"), byId("show-overview")];
let newest;

const showRows = (filters, size) => filterBy({ show: "all", ...filters }, size);
const link = (text, filters, size) => plainLink(text, () => showRows(filters, size));
const panel = (title, note, content) => element("div", {}, element("h2", {}, title), quiet(note, "p"), element("div", { className: "scroll" }, content));

function table(headers, rows) {
  const isNumber = (value) => typeof value === "number";
  const cell = (value) => (isNumber(value) ? element("td", { className: "number" }, count(value)) : element("td", {}, value));
  const head = element("thead", {}, element("tr", {}, ...headers.map((header, at) => element("th", { className: isNumber(rows[0]?.[at]) ? "number" : "" }, header))));
  return element("table", {}, head, element("tbody", {}, ...rows.map((row) => element("tr", {}, ...row.map(cell)))));
}

function figures({ training_rows, changed, proposed, suspect, corrected, spot_checks, held_out, actions, noise_rate, noise_range, assessment }) {
  const figure = (name, value, detail) => element("div", {}, name, element("b", {}, value), quiet(detail));
  const estimate = (name, { value, low, high }) => figure(name, percent(value), `95% interval ${percent(low)} to ${percent(high)}`);
  const range = noise_range?.map((end) => percent(end)).join(" to ");
  return element(
    "div",
    { className: "figures" },
    figure("Labels changed", count(changed), `of ${count(training_rows)} training rows${corrected ? `, and ${count(corrected)} more by people` : ""}`),
    figure("Proposed", count(proposed), `suspect, but unchanged: ${count(suspect)}`),
    figure("Given labels wrong", range ?? percent(noise_rate), spot_checks.to_narrow ? `about ${count(spot_checks.to_narrow)} more spot checks would narrow this` : "an estimate"),
    ...(assessment.after ? [estimate("Right before", assessment.before), estimate("Right after", assessment.after)] : []),
    held_out && figure("Suspect held-out labels", link(count(held_out.suspect), { show: undefined, side: "held_out", reason: "label" }, held_out.suspect), `of ${count(held_out.rows)}`),
    figure("Dropped", count(actions.drop), `for review: ${count(actions.review)}`),
  );
}

function matrix({ classes, rows }) {
  const cell = (size, at, column) => {
    const share = size / Math.max(1, rows[at].reduce((sum, each) => sum + each));
    const onclick = () => showRows({ side: "training", given: classes[column], label: classes[at] }, size);
    const button = element("button", { onclick, title: `${count(size)} given as ${classes[column]}, now ${classes[at]}` }, count(size));
    button.style.background = `color-mix(in srgb, var(${at === column ? "--right" : "--wrong"}) ${100 * Math.min(1, 2 * Math.sqrt(share))}%, var(--panel))`;
    return element("td", {}, size > 0 && button);
  };
  const head = element("tr", {}, element("td"), ...classes.map((name) => element("th", {}, element("span", {}, ...wrapping(name)))));
  const body = rows.map((row, at) => element("tr", {}, element("th", {}, ...wrapping(classes[at])), ...row.map((size, column) => cell(size, at, column))));
  const part = classes.length < data.classes.length ? ` These are the ${classes.length} most confused classes.` : "";
  const note = `Training rows, by new class down the side and given class along the top. Click a cell to see its images.${part}`;
  return panel("Noise matrix", note, element("table", { className: "matrix" }, element("thead", {}, head), element("tbody", {}, ...body)));
}

function reasons({ reasons: counts, conflicts }) {
  const rows = Object.entries(counts).filter(([reason]) => reason in data.meanings).map(([reason, size]) => [size ? link(reason, { reason }, size) : reason, size, data.meanings[reason]]);
  const note = conflicts ? `Sets of near-duplicates with different given labels: ${count(conflicts)}.` : "A row can have several.";
  return panel("Reasons", note, table(["reason", "rows", "meaning"], rows));
}

function sources({ sources: worst }) {
  const canFilter = (column) => data.columns.some(([name]) => name === column);
  const name = ({ column, value }) => (canFilter(column) ? link(value || "(blank)", { side: "training", ...columnFilter(column, value) }) : value);
  const rows = worst.map((source) => [source.column, name(source), source.labels, percent(source.wrong), percent(source.others)]);
  const headers = ["column", "value", "labels", "changed", "of the others'"];
  return worst.length > 0 && panel("Least reliable sources", "The labels of these were changed most often.", table(headers, rows));
}

function sizes({ sizes: classes }) {
  const change = ([, before, after]) => Math.abs(after - before);
  const isCut = classes.length > MOST_CLASSES_LISTED;
  const shown = isCut ? [...classes].sort((first, second) => change(second) - change(first)).slice(0, MOST_CLASSES_LISTED) : classes;
  const rows = shown.map(([label, before, after]) => [link(label, { side: "training", label }, after), before, after]);
  return panel("Rows in each class", isCut ? `The ${shown.length} largest changes.` : "Of the training rows.", table(["class", "before", "after"], rows));
}

function draw() {
  const scrolled = () => [section, ...section.querySelectorAll(".scroll")];
  const places = scrolled().map((node) => [node.scrollLeft, node.scrollTop]);
  const assessment = element("p", { className: `assessment ${newest.assessment.verdict}` }, newest.assessment.reason);
  const panels = element("div", { className: "panels" }, matrix(newest.matrix), reasons(newest), sources(newest), sizes(newest));
  section.replaceChildren(figures(newest), assessment, panels);
  scrolled().forEach((node, at) => node.scrollTo(...(places[at] ?? [0, 0])));
}

function open(isOpen) {
  toggle.ariaExpanded = isOpen;
  section.hidden = !isOpen;
  section.style.height = "";
  if (!isOpen) return;
  draw();
  scrollTo(0, 0);
}

toggle.onclick = () => open(section.hidden);
onNews(({ overview }) => {
  if (!overview) return;
  newest = overview;
  toggle.hidden = false;
  if (!data.is_served) return open(!location.hash);
  if (section.hidden) return;
  // A change in its height would move the cards.
  section.style.height = `${section.getBoundingClientRect().height}px`;
  draw();
});
