// Rows from the page itself, and verdicts in the browser's storage until they are downloaded.
import { data, element } from "dmlp/dom";

// In Chromium, a local file that touches storage while it loads sometimes gets a copy that a reload loses.
const STORAGE_DELAY_MS = 300;
const FORMULA = /^'*(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?$)[=+\-@\t\r]/;
const isJudged = (verdict) => Boolean(verdict.label || verdict.is_rejected);
const isBulk = (verdict) => ["bulk", "passed"].includes(verdict.sampled);
const SHOWS = { queue: (verdict) => !isJudged(verdict), judged: isJudged, bulk: isBulk, distinct: (verdict) => verdict.is_distinct, all: () => true };
const SIDES = { training: (card) => !card.is_held_out && !["drop", "skipped"].includes(card.action), held_out: (card) => card.is_held_out };
const SORT_KEYS = { label_quality: (card) => card.label_quality ?? 2, outlier_score: (card) => -card.outlier_score };

// A verdict is kept under its image's content too, so that another image of that name does not get it.
const keyOf = ({ id, digest }) => (digest ? `${id}\n${digest}` : id);

export function fileBackend(onNews) {
  const cards = new Map(data.cards.map((card) => [card.row, card]));
  const images = new Map([...data.cards.flatMap((card) => [...card.relatives, ...card.duplicates]), ...data.cards].map((image) => [image.row, image]));
  const known = new Set(["", ...data.classes]);
  let verdicts = new Map();
  let trouble = "";

  // Pages of dmlp 0.2.0 kept verdicts by id alone.
  const storedKey = (card) => (verdicts.has(card.id) ? card.id : keyOf(card));
  const verdictOn = (card) => verdicts.get(storedKey(card)) ?? {};

  // Each verdict has its own key, so that two tabs never write over each other.
  function withStorage(use) {
    try {
      if (!trouble) use(localStorage);
    } catch {
      trouble = "This browser will not keep your verdicts. Download them before you leave.";
    }
  }

  function refresh() {
    withStorage((storage) => {
      const stored = Object.entries(storage).filter(([key]) => key.startsWith(data.key));
      const entries = stored.map(([key, text]) => [key.slice(data.key.length), JSON.parse(text)]);
      // The same table may since have been filled with labels of other classes.
      verdicts = new Map(entries.filter(([, verdict]) => known.has(verdict.given)));
    });
    const labels = [...verdicts.values()].map((verdict) => verdict.label);
    onNews({
      trouble,
      stored: { rows: verdicts.size, judged: [...verdicts.values()].filter(isJudged).length },
      classes: [...new Set([...data.classes, ...labels])].filter(Boolean),
      verdicts: [...images.values()].map((image) => ({ ...verdictOn(image), row: image.row })),
    });
  }

  function matches(card, { show = "queue", side, reason, given, label, group, search, columns = [] }) {
    return (
      SHOWS[show](verdictOn(card)) &&
      (!side || SIDES[side](card)) &&
      (!group || group === card.group) &&
      (!reason || card.reasons.includes(reason)) &&
      (given === undefined || given === card.given) &&
      (label === undefined || label === card.label) &&
      (!search || card.id.toLowerCase().includes(search.toLowerCase())) &&
      columns.every(([name, value]) => card.columns.some((cell) => cell[0] === name && cell[1] === value))
    );
  }

  // As `_changed` in session.py.
  function changed(earlier, { label = "", is_rejected = false, sampled = "targeted", is_distinct }) {
    if (is_distinct !== undefined) return { is_distinct };
    if (!(label || is_rejected)) return { label, is_rejected, sampled: sampled === "random" ? sampled : "targeted" };
    const wasDrawn = [sampled, earlier.sampled].some((how) => ["random", "passed"].includes(how));
    return { label, is_rejected, sampled: isBulk({ sampled }) ? (wasDrawn ? "passed" : "bulk") : wasDrawn ? "random" : "targeted" };
  }

  function record(change, at) {
    const image = images.get(change.row);
    const [id, earlier] = [storedKey(image), verdictOn(image)];
    if (change.only_if_unjudged && isJudged(earlier)) return;
    const verdict = { label: "", sampled: "targeted", time: Date.now() + at / 1000, ...earlier, given: image.given, ...changed(earlier, change) };
    const isKept = isJudged(verdict) || verdict.sampled === "random" || verdict.is_distinct;
    if (isKept) verdicts.set(id, verdict);
    else verdicts.delete(id);
    withStorage((storage) => (isKept ? storage.setItem(data.key + id, JSON.stringify(verdict)) : storage.removeItem(data.key + id)));
  }

  function download() {
    refresh();
    const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
    const lines = [...verdicts]
      .sort(([, first], [, second]) => first.time - second.time)
      .map(([key, { label, is_rejected, sampled, is_distinct }]) => {
        const [, id, digest = ""] = key.match(/^(.*?)(?:\n(h[0-9a-f]{16}))?$/s);
        return `${cell(id)},${cell(label)},${is_rejected ? "drop" : ""},${sampled},${is_distinct ? "true" : ""},${digest}\r\n`;
      });
    const table = new Blob(["\ufeffid,label,action,sampled,not_a_duplicate,image_digest\r\n", ...lines], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(table), download: data.download }).click();
  }

  // A row is a spot check only in the queue.
  const cardsOf = async (fit, rows) => rows.map((row) => ({ ...cards.get(row), is_random: false }));

  return {
    async start() {
      await new Promise((resolve) => setTimeout(resolve, STORAGE_DELAY_MS));
      addEventListener("storage", refresh);
      addEventListener("focus", refresh);
      onNews({ overview: data.overview });
      refresh();
    },
    async queue(shown, count) {
      const left = data.cards.filter((card) => !shown.includes(card.row) && matches(card, {}));
      return { cards: left.slice(0, count), left: Math.max(0, left.length - count) };
    },
    async matches(filters) {
      const key = SORT_KEYS[filters.order] ?? (() => 0);
      const found = data.cards.filter((card) => matches(card, filters)).sort((first, second) => key(first) - key(second));
      return { rows: found.map((card) => card.row) };
    },
    cards: cardsOf,
    outlines: cardsOf,
    async record(changes) {
      refresh();
      changes.forEach(record);
      refresh();
    },
    picture: (row) => data.pictures[row],
    download,
  };
}
