// Something that covers the page gets an entry in the browser's history, so that Back closes it and stays on the page.

const closers = [];

export const onBack = (close) => closers.push(close);

export function coverPage() {
  if (!history.state?.isCover) history.pushState({ isCover: true }, "");
}

addEventListener("popstate", () => closers.forEach((close) => close()));
