// Rows from the page itself, and verdicts in the browser's storage until they are downloaded.
import { data, element } from "dmlp/dom";

// In Chromium, a local file that touches storage while it loads sometimes gets a copy that a reload loses.
const STORAGE_DELAY_MS = 300;
const FORMULA = /^'*(?![+-]\d+\.?\d*(?:[eE][+-]?\d+)?$)[=+\-@\t\r]/;
const isJudged = (verdict) => Boolean(verdict?.label || verdict?.is_rejected);

// A verdict is kept under its image's content too, so that another image of that name does not get it.
const keyOf = ({ id, digest }) => (digest ? `${id}\n${digest}` : id);

export function fileBackend(onNews) {
  const cards = new Map(data.cards.map((card) => [card.row, card]));
  const known = new Set(["", ...data.classes]);
  let verdicts = new Map();
  let trouble = "";

  // Pages of dmlp 0.2.0 kept verdicts by id alone.
  const storedKey = (card) => (verdicts.has(card.id) ? card.id : keyOf(card));
  const verdictOn = (card) => verdicts.get(storedKey(card));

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
      judged: [...verdicts.values()].filter(isJudged).length,
      classes: [...new Set([...data.classes, ...labels])].filter(Boolean),
      verdicts: data.cards.map((card) => ({ ...verdictOn(card), row: card.row })),
    });
  }

  function matches(card, { judged, reason, given, label, search, columns = [] }) {
    const verdict = verdictOn(card);
    return (
      (judged === undefined || judged === isJudged(verdict)) &&
      (!reason || card.reasons.includes(reason)) &&
      (given === undefined || given === card.given) &&
      (label === undefined || label === (verdict?.label || card.label)) &&
      (!search || card.id.toLowerCase().includes(search.toLowerCase())) &&
      columns.every(([name, value]) => card.columns.some((cell) => cell[0] === name && cell[1] === value))
    );
  }

  function record({ row, label = "", is_rejected = false, sampled }, at) {
    const { given } = cards.get(row);
    const id = storedKey(cards.get(row));
    const earlier = verdicts.get(id);
    const verdict = { label, is_rejected, given, time: earlier?.time ?? Date.now() + at / 1000 };
    verdict.sampled = sampled === "targeted" && earlier ? earlier.sampled : sampled;
    const isKept = isJudged(verdict) || sampled === "random";
    if (isKept) verdicts.set(id, verdict);
    else verdicts.delete(id);
    withStorage((storage) => (isKept ? storage.setItem(data.key + id, JSON.stringify(verdict)) : storage.removeItem(data.key + id)));
  }

  function download() {
    refresh();
    const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
    const lines = [...verdicts]
      .sort(([, first], [, second]) => first.time - second.time)
      .map(([key, { label, is_rejected, sampled }]) => {
        const [, id, digest = ""] = key.match(/^(.*?)(?:\n(h[0-9a-f]{16}))?$/s);
        return `${cell(id)},${cell(label)},${is_rejected ? "drop" : ""},${sampled},${digest}\r\n`;
      });
    const table = new Blob(["\ufeffid,label,action,sampled,image_digest\r\n", ...lines], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(table), download: data.download }).click();
  }

  return {
    async start() {
      await new Promise((resolve) => setTimeout(resolve, STORAGE_DELAY_MS));
      addEventListener("storage", refresh);
      addEventListener("focus", refresh);
      onNews({ overview: data.overview });
      refresh();
    },
    async cards(filters, shown, count) {
      const skipped = new Set(shown);
      const isQueue = filters.judged === false && Object.keys(filters).length === 1;
      const left = data.cards.filter((card) => !skipped.has(card.row) && matches(card, filters));
      const next = left.slice(0, count).map((card) => ({ ...card, is_random: card.is_random && isQueue }));
      return { cards: next, left: left.length - next.length };
    },
    everything: async (filters) => data.cards.filter((card) => matches(card, filters)),
    async record(changes) {
      changes.forEach(record);
      refresh();
    },
    picture: (row) => data.pictures[row],
    download,
  };
}
