// The full image. If it is that of the card in focus, it follows the focus, and the verdict keys work.
import { backend } from "dmlp/backend";
import { verdictButtons } from "dmlp/buttons";
import { byId, element, quiet } from "dmlp/dom";
import { actions } from "dmlp/judging";
import { coverPage, onBack } from "dmlp/overlay";
import { hasPicture } from "dmlp/pictures";
import { onVerdicts } from "dmlp/verdicts";
import { current, onFocus } from "dmlp/view";

const dialog = byId("zoom");
let buttons;

export const isZoomedOnCard = () => dialog.open && Boolean(buttons);

export function zoom(row, description, own = undefined) {
  if (!hasPicture(row)) return dialog.close();
  buttons = own;
  const image = element("img", { src: backend.picture(row, "full"), alt: description, onclick: () => image.classList.toggle("actual") });
  const close = element("button", { className: "close", onclick: () => dialog.close() }, "Close");
  dialog.replaceChildren(close, element("div", { className: "image" }, image), element("footer", {}, quiet(description), own?.node));
  if (!dialog.open) coverPage(), dialog.showModal();
  dialog.focus();
}

export const zoomOnCard = () => (current ? zoom(current.row, current.id, verdictButtons(current, actions)) : dialog.close());

dialog.onkeydown = (event) => {
  if (event.key.toLowerCase() !== "z" || event.ctrlKey || event.metaKey || event.repeat) return;
  event.stopPropagation();
  dialog.close();
};
onFocus(() => isZoomedOnCard() && zoomOnCard());
onVerdicts(() => buttons?.paint());
onBack(() => dialog.close());
