// This tab's changes, and the way back. The tab's storage keeps them over a reload.
import { data } from "dmlp/dom";
import { isInForce, latestVerdict, save } from "dmlp/verdicts";

const PREFIX = `dmlp-undo:${data.sitting}:`;
// Each has a `number`, the `id` of its first image, and `pairs` of a change and the change that takes it back.
let steps = [];
let count = 0;

// Without storage, or with a step too large for it, undoing works until the next reload.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}

function keep(step) {
  steps = [...steps, step].sort((first, second) => first.number - second.number);
  withStorage((storage) => storage.setItem(PREFIX + step.number, JSON.stringify(step)));
}

function forget(step) {
  steps = steps.filter((each) => each !== step);
  withStorage((storage) => storage.removeItem(PREFIX + step.number));
}

export function loadSteps() {
  withStorage((storage) => {
    const stored = Object.entries(storage).filter(([key]) => key.startsWith(PREFIX));
    steps = stored.map(([, text]) => JSON.parse(text)).sort((first, second) => first.number - second.number);
  });
  count = steps.at(-1)?.number ?? 0;
}

function opposite(change) {
  const { row } = change;
  const { label, is_rejected, sampled = "targeted", is_distinct = false, is_from_table } = latestVerdict(row);
  if ("is_distinct" in change) return { row, is_distinct };
  return is_from_table ? { row } : { row, label, is_rejected, sampled };
}

export const lastStep = () => steps.at(-1);
// A row that another tab has since changed is left alone.
export const standingPairs = (step) => step.pairs.filter(([change]) => isInForce(change));

export async function decide(changes, id, notes = []) {
  const pairs = changes.filter((change) => !isInForce(change)).map((change) => [change, opposite(change)]);
  const [step, last] = [{ number: ++count, id, pairs }, lastStep()];
  // A second try takes the place of the first.
  if (pairs.length && last?.hasFailed && last.id === id && !standingPairs(last).length) forget(last);
  if (pairs.length) keep(step);
  step.hasFailed = !(await save(changes, notes));
  return !step.hasFailed;
}

// A step stays until its undoing is saved, so that trying again takes back nothing else.
export async function takeBack(step) {
  const changes = standingPairs(step).map(([, back]) => back);
  forget(step);
  const isSaved = !changes.length || (await save(changes));
  if (!isSaved) keep(step);
  return isSaved;
}
