// The data set as a whole. A reason, a source or a cell of the matrix leads to its rows.
import { onNews } from "dmlp/backend";
import { byId, count, data, element, percent, quiet } from "dmlp/dom";
import { filterBy } from "dmlp/filters";

const MOST_CLASSES_LISTED = 300;
const [section, toggle] = [byId("overview"), byId("show-overview")];
let newest;

const link = (text, filters) => element("button", { className: "link", onclick: () => filterBy(filters) }, text);
const panel = (title, note, content) => element("div", {}, element("h2", {}, title), quiet(note, "p"), element("div", { className: "scroll" }, content));

function table(headers, rows) {
  const isNumber = (value) => typeof value === "number";
  const cell = (value) => (isNumber(value) ? element("td", { className: "number" }, count(value)) : element("td", {}, value));
  const head = element("thead", {}, element("tr", {}, ...headers.map((header, at) => element("th", { className: isNumber(rows[0]?.[at]) ? "number" : "" }, header))));
  return element("table", {}, head, element("tbody", {}, ...rows.map((row) => element("tr", {}, ...row.map(cell)))));
}

function figures({ training_rows, changed, proposed, suspect, spot_checks, actions, noise_rate, noise_range, assessment }) {
  const figure = (name, value, detail) => element("div", {}, name, element("b", {}, value), quiet(detail));
  const estimate = (name, { value, low, high }) => figure(name, percent(value), `95% interval ${percent(low)} to ${percent(high)}`);
  const range = noise_range?.map((end) => percent(end)).join(" to ");
  return element(
    "div",
    { className: "figures" },
    figure("Labels changed", count(changed), `of ${count(training_rows)} training rows`),
    figure("Proposed", count(proposed), `${count(suspect)} more labels are suspect`),
    spot_checks.to_narrow
      ? figure("Given labels wrong", range, `about ${count(spot_checks.to_narrow)} more spot checks would narrow this`)
      : figure("Given labels wrong", percent(noise_rate), range ? `likely ${range}` : "an estimate"),
    ...(assessment.after ? [estimate("Right before", assessment.before), estimate("Right after", assessment.after)] : []),
    figure("Dropped", count(actions.drop), `${count(actions.review)} more are for review`),
  );
}

function matrix({ classes, rows }) {
  const cell = (size, at, column) => {
    const share = size / Math.max(1, rows[at].reduce((sum, each) => sum + each));
    const onclick = () => filterBy({ given: classes[column], label: classes[at] });
    const button = element("button", { onclick, title: `${count(size)} given as ${classes[column]}, now ${classes[at]}` }, count(size));
    button.style.background = `color-mix(in srgb, var(${at === column ? "--right" : "--wrong"}) ${100 * Math.min(1, 2 * Math.sqrt(share))}%, var(--panel))`;
    return element("td", {}, size > 0 && button);
  };
  const head = element("tr", {}, element("td"), ...classes.map((name) => element("th", {}, element("span", {}, name))));
  const body = rows.map((row, at) => element("tr", {}, element("th", {}, classes[at]), ...row.map((size, column) => cell(size, at, column))));
  const part = classes.length < data.classes.length ? ` These are the ${classes.length} most confused classes.` : "";
  const note = `A row for each new class, and a column for each given one. Click a cell to see its images.${part}`;
  return panel("Noise matrix", note, element("table", { className: "matrix" }, element("thead", {}, head), element("tbody", {}, ...body)));
}

function reasons({ reasons: counts, conflicts }) {
  const rows = Object.entries(counts).map(([reason, size]) => [size ? link(reason, { reason }) : reason, size, data.meanings[reason]]);
  const note = conflicts ? `${count(conflicts)} groups of copies were given different labels.` : "A row can have several.";
  return panel("Reasons", note, table(["reason", "rows", "meaning"], rows));
}

function sources({ sources: worst }) {
  const canFilter = (column) => data.columns.some(([name]) => name === column);
  const name = ({ column, value }) => (canFilter(column) ? link(value || "(blank)", { columns: [[column, value]] }) : value);
  const rows = worst.map((source) => [source.column, name(source), source.labels, percent(source.wrong), percent(source.others)]);
  const headers = ["column", "value", "labels", "changed", "of the others'"];
  return worst.length > 0 && panel("Least reliable sources", "The labels of these were changed most often.", table(headers, rows));
}

function sizes({ sizes: classes }) {
  const change = ([, before, after]) => Math.abs(after - before);
  const isCut = classes.length > MOST_CLASSES_LISTED;
  const shown = isCut ? [...classes].sort((first, second) => change(second) - change(first)).slice(0, MOST_CLASSES_LISTED) : classes;
  const rows = shown.map(([label, before, after]) => [link(label, { label }), before, after]);
  return panel("Rows in each class", isCut ? `The ${shown.length} largest changes.` : "Of the training rows.", table(["class", "before", "after"], rows));
}

// It is drawn only as it opens, since a change in its height would move the cards.
function open(isOpen) {
  toggle.ariaExpanded = isOpen;
  section.hidden = !isOpen;
  if (!isOpen) return;
  const assessment = element("p", { className: `assessment ${newest.assessment.verdict}` }, newest.assessment.reason);
  const panels = element("div", { className: "panels" }, matrix(newest.matrix), reasons(newest), sources(newest), sizes(newest));
  section.replaceChildren(figures(newest), assessment, panels);
  scrollTo(0, 0);
}

toggle.onclick = () => open(section.hidden);
onNews(({ overview }) => {
  if (!overview) return;
  newest = overview;
  toggle.hidden = false;
  if (!data.is_served) open(true);
});
