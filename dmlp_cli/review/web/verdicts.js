// The verdicts that are saved, those on their way, and the way back.
import { backend, onNews } from "dmlp/backend";
import { data } from "dmlp/dom";

const saved = new Map();
const pending = new Map();
const history = [];
const listeners = [];
let lastSave = Promise.resolve();
let failure = "";

export let classes = data.classes;
export const isJudged = (verdict) => Boolean(verdict?.label || verdict?.is_rejected);
export const savedVerdict = (row) => saved.get(row);
export const isPending = (row) => pending.has(row);
export const latestVerdict = (row) => pending.get(row) ?? saved.get(row);
export const onVerdicts = (listener) => listeners.push(listener);

function announce(rows) {
  const state = { judged: [...saved.values()].filter(isJudged).length, saving: pending.size, canUndo: history.length > 0, failure };
  listeners.forEach((listener) => listener(rows, state));
}

// One request at a time, so that they reach the disk in the order they were made.
function save(changes) {
  changes.forEach((change) => pending.set(change.row, change));
  announce(changes.map((change) => change.row));
  lastSave = lastSave
    .then(() => backend.record(changes))
    .then(() => (failure = ""), (error) => (failure = `Not saved. ${error.message}`))
    .then(() => {
      changes.forEach((change) => pending.get(change.row) === change && pending.delete(change.row));
      announce(changes.map((change) => change.row));
    });
}

// `passedOver` are the rows of earlier spot checks that have no verdict.
export function decide(changes, passedOver = []) {
  history.push(changes.map((change) => ({ change, before: latestVerdict(change.row) })));
  const notes = passedOver.filter((row) => latestVerdict(row)?.sampled !== "random").map((row) => ({ row, sampled: "random" }));
  save([...notes, ...changes]);
}

// Gives the first row that it took back. A row that another tab has since changed is left alone.
export function undo() {
  const stands = ({ change }) => {
    const now = latestVerdict(change.row);
    return (now?.label ?? "") === (change.label ?? "") && Boolean(now?.is_rejected) === Boolean(change.is_rejected);
  };
  const steps = (history.pop() ?? []).filter(stands);
  const restore = ({ change: { row }, before }) => ({ row, label: before?.label, is_rejected: before?.is_rejected, sampled: before?.sampled ?? "targeted" });
  if (steps.length) save(steps.map(restore));
  else announce([]);
  return steps[0]?.change.row;
}

onNews((news) => {
  classes = news.classes ?? classes;
  news.verdicts?.forEach((verdict) => saved.set(verdict.row, verdict));
  if (news.verdicts?.length) announce(news.verdicts.map((verdict) => verdict.row));
});
addEventListener("beforeunload", (event) => pending.size && event.preventDefault());
