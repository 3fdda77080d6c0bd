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

export function showTrouble(message) {
  Object.assign(byId("trouble"), { textContent: message, hidden: !message });
}
