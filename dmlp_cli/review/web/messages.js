// Errors and notices. They lie over the header, so they neither cover a card nor move one.
import { byId } from "dmlp/dom";

const NOTICE_MS = 8000;
const troubles = { save: "", load: "", backend: "" };
let noticeTimer;

// Each kind is cleared by its own next success. A failed save outranks the others.
export function showTrouble(kind, message) {
  troubles[kind] = message;
  const shown = Object.values(troubles).find(Boolean) ?? "";
  if (shown !== byId("trouble").textContent) Object.assign(byId("trouble"), { textContent: shown, hidden: !shown });
}

export function showNotice(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: !message });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").hidden = true), NOTICE_MS);
}
