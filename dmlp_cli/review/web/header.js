// The bar at the top: what this is, how far it has got, and whether everything is saved.
import { backend, onNews } from "dmlp/backend";
import { byId, count, data, element, link, several, terms } from "dmlp/dom";
import { filterBy } from "dmlp/filters";
import { showTrouble } from "dmlp/messages";
import { onVerdicts, tally } from "dmlp/verdicts";

// A file's browser may also hold verdicts on rows that the file no longer has.
let stored;

function showTally() {
  const { judged, saving } = tally();
  byId("tally").textContent = saving ? "Saving…" : `${count(stored?.judged ?? judged)} ${data.is_served ? "saved" : "judged"}`;
  byId("download").disabled = !stored?.rows;
}

function showOutlook({ left, held_out, next, fixes, is_done }) {
  const wrong = `About ${several(left, data.has_held_out ? "wrong training label" : "wrong label")} ${left === 1 ? "is" : "are"} likely left. `;
  const gain = is_done
    ? element("span", { className: "done" }, `More reviewing${held_out ? " of those" : ""} will gain little. `)
    : `The next ${next} verdicts should fix about ${count(fixes)}. `;
  const suspects = `${several(held_out, "held-out label")} ${held_out === 1 ? "is" : "are"} suspect.`;
  byId("outlook").replaceChildren(element("b", {}, wrong), gain, held_out ? link(suspects, () => filterBy({ side: "held_out", reason: "label" })) : "");
}

document.title = `${data.title}: ${data.name}`;
byId("title").textContent = data.title;
byId("name").textContent = data.name;
byId("terms").append(...terms(Object.entries(data.meanings)));
if (!data.is_served) {
  Object.assign(byId("download"), { textContent: `Download ${data.download}`, hidden: false, onclick: backend.download });
  byId("outlook").textContent = "Your verdicts stay in this browser. Download them when you are done, for dmlp purify --val.";
}
onVerdicts(showTally);
onNews((news) => {
  stored = news.stored ?? stored;
  showTally();
  if ("trouble" in news) showTrouble("backend", news.trouble);
  if (news.outlook) showOutlook(news.outlook);
});
