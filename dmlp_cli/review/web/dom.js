// The page's data, and helpers for making elements.

export const byId = (id) => document.getElementById(id);
export const data = JSON.parse(byId("data").textContent);
export const count = (number) => number.toLocaleString("en");
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;

// Children are appended as nodes or as text, never parsed, so no name can become markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);
export const terms = (pairs) => pairs.flatMap(([term, meaning]) => [element("dt", {}, term), element("dd", {}, meaning)]);

export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const link = (text, onclick) => element("button", { type: "button", className: "link", onclick }, text);

// A long name may wrap after its separators, and so need not break inside a word.
export const wrapping = (name) => name.split(/(?<=[_/.])/).flatMap((part, at) => (at ? [element("wbr"), part] : [part]));

// A list of listeners: `on` adds one, and `tell` calls them all.
export function signal() {
  const listeners = [];
  return { on: (listener) => listeners.push(listener), tell: (...values) => listeners.forEach((listener) => listener(...values)) };
}
