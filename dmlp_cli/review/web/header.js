// The bar at the top: what this is, how far it has got, and whether everything is saved.
import { backend, onNews } from "dmlp/backend";
import { byId, count, data, element, showTrouble, terms } from "dmlp/dom";
import { onVerdicts } from "dmlp/verdicts";

const state = { judged: 0, saving: 0, canUndo: false, failure: "", trouble: "", stored: undefined };

function show(changes) {
  const { judged, saving, canUndo, failure, trouble, stored } = Object.assign(state, changes);
  byId("tally").textContent = saving ? "Saving…" : `${count(stored ?? judged)} ${data.is_served ? "saved" : "judged"}`;
  byId("undo").disabled = !canUndo;
  byId("download").disabled = !(stored ?? judged);
  showTrouble(failure || trouble);
}

function showOutlook({ left, next, fixes, is_done }) {
  const gain = is_done
    ? element("span", { className: "done" }, "More reviewing will gain little.")
    : `The next ${next} verdicts should fix about ${count(fixes)}.`;
  byId("outlook").replaceChildren(element("b", {}, `About ${count(left)} wrong ${left === 1 ? "label is" : "labels are"} likely left. `), gain);
}

document.title = `${data.title}: ${data.name}`;
byId("title").textContent = data.title;
byId("name").textContent = data.name;
byId("terms").append(...terms(Object.entries(data.meanings)));
byId("show-help").onclick = () => byId("help").showModal();
if (!data.is_served) {
  Object.assign(byId("download"), { textContent: `Download ${data.download}`, hidden: false, onclick: backend.download });
  byId("outlook").textContent = "Your verdicts stay in this browser. Download them when you are done, for dmlp purify --val.";
}
onVerdicts((rows, changes) => show(changes));
onNews((news) => {
  show({ trouble: news.trouble ?? state.trouble, stored: news.judged ?? state.stored });
  if (news.outlook) showOutlook(news.outlook);
});
