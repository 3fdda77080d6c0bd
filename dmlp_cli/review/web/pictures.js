// Images load as they come near the screen, a few at a time, which leaves a connection free for verdicts.
import { backend } from "dmlp/backend";
import { data, element } from "dmlp/dom";

const AT_ONCE = 3;
const waiting = [];
let loading = 0;

function loadNext() {
  while (loading < AT_ONCE && waiting.length) {
    const image = waiting.shift();
    if (!image.isConnected) continue;
    loading += 1;
    image.onload = image.onerror = () => {
      loading -= 1;
      loadNext();
    };
    image.src = image.dataset.source;
  }
}

const nearScreen = new IntersectionObserver(
  (entries) => {
    const near = entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target);
    near.forEach((image) => nearScreen.unobserve(image));
    waiting.unshift(...near);
    loadNext();
  },
  { rootMargin: "600px" },
);

export const hasPicture = (row) => data.has_pictures && Boolean(backend.picture(row, "card"));

export function picture(row, description, onclick, size = "card") {
  if (!hasPicture(row)) return null;
  const image = element("img", { className: "picture", ariaLabel: description, onclick });
  image.dataset.source = backend.picture(row, size);
  nearScreen.observe(image);
  return image;
}
