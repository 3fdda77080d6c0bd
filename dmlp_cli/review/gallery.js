const PAGE = 70;
// In Chromium, a local file that touches storage while it loads sometimes gets a copy that a reload loses.
const STORAGE_DELAY_MS = 300;
const FORMULA = /^'*(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?$)[=+\-@\t\r]/;
const gallery = byId("gallery");
let verdicts = new Map();
let canStore = true;
let matching = [];

// Storage is read before each change, so that two tabs do not undo each other's verdicts.
function withStorage(change = () => {}) {
  try {
    if (canStore) verdicts = new Map(JSON.parse(localStorage.getItem(data.key) ?? "[]"));
  } catch {
    canStore = false;
  }
  change();
  try {
    localStorage.setItem(data.key, JSON.stringify([...verdicts]));
  } catch {
    canStore = false;
  }
  byId("tally").textContent = `${count(verdicts.size)} verified${canStore ? "" : " (this browser will not keep them: download before you leave)"}`;
  byId("download").disabled = !verdicts.size;
}

function makeCard(row) {
  const choices = [...new Set([row.label, row.given, ...(row.suggestions ?? [])])].filter(Boolean).slice(0, 4);
  const note = (name) => (name === row.given ? "given" : name === row.label ? `${Math.round(100 * row.confidence)}%` : "");
  const buttons = choices.map((name, at) =>
    element(
      "button",
      { tabIndex: -1, title: name, onclick: () => decide(verdictOf() === name ? "" : name) },
      element("kbd", {}, at + 1),
      element("span", {}, name),
      element("small", {}, note(name)),
    ),
  );
  const other = element("input", { tabIndex: -1, placeholder: "another class", ariaLabel: `Class of ${row.id}` });
  other.setAttribute("list", "classes");
  const card = element(
    "div",
    { className: "card", tabIndex: 0 },
    ...(row.picture ? [element("img", { src: row.picture, alt: row.id })] : []),
    element("div", { className: "quiet", title: row.id }, row.id),
    element("div", { className: `quiet ${row.action}` }, row.action),
    ...buttons,
    other,
  );
  const verdictOf = () => verdicts.get(row.id)?.label ?? "";

  function paint() {
    card.classList.toggle("verified", Boolean(verdictOf()));
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", choices[at] === verdictOf()));
    other.value = choices.includes(verdictOf()) ? "" : verdictOf();
  }
  function decide(label) {
    withStorage(() => (label ? verdicts.set(row.id, { label, sampled: row.sampled }) : verdicts.delete(row.id)));
    paint();
  }
  function decideTyped() {
    const typed = other.value.trim();
    if (!typed && choices.includes(verdictOf())) return;
    const known = data.classes.find((name) => name === typed) ?? data.classes.find((name) => name.toLowerCase() === typed.toLowerCase());
    if (typed === verdictOf()) return;
    if (!typed || known || confirm(`"${typed}" is not a class of this data set. Add it?`)) decide(known ?? typed);
    else paint();
  }

  other.onchange = decideTyped;
  card.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === other) {
      if (event.key === "Enter") move(card, 1); // leaving the box commits its text
      if (event.key === "Escape") paint(), card.focus();
      return;
    }
    const columns = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
    const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: columns, ArrowUp: -columns }[event.key];
    const chosen = choices[event.key === "Enter" ? 0 : Number(event.key) - 1];
    if (step) move(card, step);
    else if (chosen) decide(chosen), move(card, 1);
    else if (event.key === "Backspace" || event.key === "Delete") decide("");
    else if (event.key === "/") other.focus();
    else return;
    event.preventDefault();
  };
  paint();
  return card;
}

function move(card, step) {
  const target = [...gallery.children].indexOf(card) + step;
  if (target >= gallery.children.length) showMore();
  (gallery.children[target] ?? card).focus();
}

function showMore() {
  gallery.append(...matching.slice(gallery.children.length, gallery.children.length + PAGE).map(makeCard));
  const all = data.overview ? data.overview.actions.relabel + data.overview.actions.review : data.cards.length;
  const rest = all > data.cards.length ? ` This page holds ${count(data.cards.length)} of the ${count(all)} changed or doubtful rows; labels.csv has them all.` : "";
  byId("shown").textContent = `Showing ${count(gallery.children.length)} of ${count(matching.length)}.${rest}`;
  byId("more").hidden = gallery.children.length >= matching.length;
}

function applyFilters() {
  const [name, action] = [byId("class-filter").value, byId("action-filter").value];
  matching = data.cards.filter((row) => (!name || row.label === name || row.given === name) && (!action || row.action === action));
  gallery.replaceChildren();
  showMore();
}

function download() {
  withStorage();
  const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const lines = [...verdicts].map(([id, { label, sampled }]) => `${cell(id)},${cell(label)},${sampled}\r\n`);
  const table = new Blob(["\ufeffid,label,sampled\r\n", ...lines], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: data.download }).click();
}

function fillFilter(id, everything, values) {
  const names = [...new Set(values)].filter(Boolean).sort();
  byId(id).append(new Option(everything, ""), ...names.map((name) => new Option(name, name)));
  byId(id).onchange = applyFilters;
}

for (const name of data.classes) byId("classes").append(new Option("", name));
fillFilter("class-filter", "all classes", data.cards.flatMap((row) => [row.label, row.given]));
fillFilter("action-filter", "all rows", data.cards.map((row) => row.action));
byId("more").onclick = showMore;
byId("download").onclick = download;
onload = () =>
  setTimeout(() => {
    withStorage();
    applyFilters();
    byId("review").hidden = false;
  }, STORAGE_DELAY_MS);
