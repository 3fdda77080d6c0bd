// A double click or tap is one gesture. Its second half must not press what the first half uncovered.

const DOUBLE_MS = 500;
const DOUBLE_PIXELS = 40;
let last;

const controlOf = (node) => node?.closest("button, li, input, img, dialog, .card");

function isOnSomethingNew(event) {
  if (!last || !event.detail || (event.detail === 1 && event.timeStamp - last.time > DOUBLE_MS)) return false;
  const isNear = Math.hypot(event.clientX - last.x, event.clientY - last.y) < DOUBLE_PIXELS;
  return isNear && controlOf(document.elementFromPoint(last.x, last.y)) !== last.control;
}

// Not every device counts its taps in `detail`.
const isRepeat = (event) => event.detail === 2 || (event.detail && last?.control === controlOf(event.target) && event.timeStamp - last.time < DOUBLE_MS);

function onClick(event) {
  if (isRepeat(event) || isOnSomethingNew(event)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.detail) {
    last = { control: controlOf(event.target), x: event.clientX, y: event.clientY, time: event.timeStamp };
  }
}

addEventListener("click", onClick, { capture: true });
addEventListener("mousedown", (event) => isOnSomethingNew(event) && event.preventDefault(), { capture: true });
addEventListener("keydown", () => (last = undefined), { capture: true });
