// The verdicts that are saved, those on their way, and those that failed.
// A change sets either a row's `label`, `is_rejected` and `sampled`, or its `is_distinct`.
import { backend, onNews } from "dmlp/backend";
import { data, signal } from "dmlp/dom";
import { showTrouble } from "dmlp/messages";

const saved = new Map();
const pending = new Map();
const failed = new Map();
const changed = signal();
const stalled = signal();
let lastSave = Promise.resolve();

export let classes = data.classes;
export const isJudged = (verdict) => Boolean(verdict.label || verdict.is_rejected);
export const savedVerdict = (row) => saved.get(row) ?? {};
export const latestVerdict = (row) => pending.get(row) ?? savedVerdict(row);
export const isPending = (row) => pending.has(row);
export const hasFailed = (row) => failed.has(row);
export const tally = () => ({ judged: [...saved.values()].filter(isJudged).length, saving: pending.size });
export const onVerdicts = changed.on;
// Told of the first row that was not saved, once nothing more is on its way.
export const onFailure = stalled.on;

export function isInForce(change, verdict = latestVerdict(change.row)) {
  if ("is_distinct" in change) return change.is_distinct === Boolean(verdict.is_distinct);
  return (change.label ?? "") === (verdict.label ?? "") && Boolean(change.is_rejected) === Boolean(verdict.is_rejected);
}

function afterChange(verdict, change) {
  return "is_distinct" in change ? { ...verdict, ...change } : { is_distinct: verdict.is_distinct, ...change };
}

let firstFailed;

// One request at a time, so that they reach the disk in the order they were made. Resolves to whether it did.
// `notes` are of spot checks that were passed over.
export function save(changes, notes = []) {
  const own = new Map(changes.map((change) => [change.row, afterChange(latestVerdict(change.row), change)]));
  own.forEach((verdict, row) => (pending.set(row, verdict), failed.delete(row)));
  changed.tell([...own.keys()]);
  lastSave = lastSave.then(async () => {
    const error = await backend.record([...notes, ...changes]).then(() => undefined, (failure) => failure);
    own.forEach((verdict, row) => pending.get(row) === verdict && pending.delete(row));
    changes.forEach((change) => (error ? failed.set(change.row, change) : failed.delete(change.row)));
    if (error) firstFailed ??= changes[0].row;
    if (error || firstFailed === undefined) showTrouble("save", error ? `Not saved. ${error.message}` : "");
    changed.tell([...own.keys()]);
    if (!pending.size && firstFailed !== undefined) {
      stalled.tell(firstFailed);
      firstFailed = undefined;
    }
    return !error;
  });
  return lastSave;
}

onNews((news) => {
  classes = news.classes ?? classes;
  if (!news.verdicts?.length) return;
  const failures = failed.size;
  for (const verdict of news.verdicts) {
    saved.set(verdict.row, verdict);
    // It reached the disk after all, and only the answer was lost.
    if (failed.has(verdict.row) && isInForce(failed.get(verdict.row), verdict)) failed.delete(verdict.row);
  }
  if (failures && !failed.size) showTrouble("save", "");
  changed.tell(news.verdicts.map((verdict) => verdict.row));
});
addEventListener("beforeunload", (event) => pending.size && event.preventDefault());
