// A question that must be answered before a large or unseen change. Enter and Escape answer no.
import { byId, element } from "dmlp/dom";

const dialog = byId("ask");

// `answers` are pairs of a button's text and what it does.
export function ask(question, explanation, answers) {
  const button = ([text, act], className) => element("button", { className, onclick: () => (dialog.close(), act()) }, text);
  const cancel = button(["Cancel", () => {}], "");
  const buttons = answers.map((answer, at) => button(answer, at ? "" : "primary"));
  dialog.replaceChildren(element("h2", {}, question), ...explanation, element("div", { className: "answers" }, cancel, ...buttons));
  dialog.showModal();
  cancel.focus();
}
