const MOST_CLASSES_LISTED = 300;

function showFigures({ rows, changed, actions, noise_rate, noise_range, assessment }) {
  const figure = (value, name, detail) =>
    element("div", {}, name, element("b", {}, value), element("span", { className: "quiet" }, detail));
  const estimate = (name, { value, low, high }) =>
    figure(percent(value), name, `95% interval ${percent(low)} to ${percent(high)}`);
  byId("figures").append(
    figure(count(changed), "Labels changed", `of ${count(rows)} rows`),
    figure(percent(noise_rate), "Estimated noise", noise_range ? `likely ${noise_range.map(percent).join(" to ")}` : "of the given labels"),
    ...(assessment.after ? [estimate("Right before", assessment.before), estimate("Right after", assessment.after)] : []),
    figure(count(actions.review), "Left for review", `${count(actions.trusted)} trusted, ${count(actions.skipped)} skipped`),
  );
  Object.assign(byId("assessment"), { textContent: assessment.reason, className: assessment.verdict });
}

function showMatrix({ classes, shares }) {
  const part = classes.length < data.classes.length ? ` The ${classes.length} most confused classes.` : "";
  byId("matrix-note").textContent = `Percent of each purified class (row) that was given each label (column).${part}`;
  const heading = (name) => element("th", { title: name }, element("span", {}, name));
  byId("matrix").append(element("tr", {}, element("th"), ...classes.map(heading)));
  shares.forEach((row, at) => {
    const cells = row.map((share, column) => {
      const cell = element("td", { title: `${classes[at]}, given as ${classes[column]}: ${percent(share)}` });
      cell.textContent = share >= 0.005 ? Math.round(100 * share) : "";
      cell.style.background = `rgb(${at === column ? "37 99 235" : "234 88 12"} / ${0.7 * Math.sqrt(share)})`;
      return cell;
    });
    byId("matrix").append(element("tr", {}, heading(classes[at]), ...cells));
  });
}

function showCounts({ rows_before, rows_after }) {
  let rows = data.classes.map((name, at) => ({ name, before: rows_before[at], after: rows_after[at] }));
  const isCut = rows.length > MOST_CLASSES_LISTED;
  const change = ({ before, after }) => Math.abs(after - before);
  if (isCut) rows = rows.sort((a, b) => change(b) - change(a)).slice(0, MOST_CLASSES_LISTED);
  byId("counts-note").textContent = `Before (grey) and after (blue).${isCut ? ` The ${rows.length} largest changes.` : ""}`;
  const largest = Math.max(1, ...rows.flatMap(({ before, after }) => [before, after]));
  const bar = (size) => element("div", { className: "bar", style: `width: ${(100 * size) / largest}%` });
  byId("counts").append(element("tr", {}, ...["class", "before", "after", ""].map((name) => element("th", {}, name))));
  for (const { name, before, after } of rows) {
    const cells = [[count(before)], [count(after)], [bar(before), bar(after)]].map((parts) => element("td", {}, ...parts));
    byId("counts").append(element("tr", {}, element("th", { title: name }, name), ...cells));
  }
}

if (data.overview) {
  byId("overview").hidden = false;
  showFigures(data.overview);
  showMatrix(data.overview.matrix);
  showCounts(data.overview);
}
