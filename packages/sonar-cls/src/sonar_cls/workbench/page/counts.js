// The count with its interval, and everything that can be taken away.
import { allSaved } from "./outbox.js";
import { action, address, choice, counted, div, element, empty, link, muted, notify, number, pager, recorderName, table, warning } from "./parts.js";
import { download, get, request, startWork, state } from "./server.js";

const PERIODS = ["hour", "day", "week", "month"];
// Each one's name, what it holds, and the work that makes it, if any does.
const DOWNLOADS = [
  ["counts.csv", "The table of counts"],
  ["record.html", "The record: plots, method and a paragraph for a paper"],
  ["marks.zip", "Your marks and verdicts, as a table and as Raven files"],
  ["detections.zip", "The detections, as tables and as Raven files", "detections"],
  ["model.zip", "The model as an ONNX file, with a program that runs it", "model"],
];
// The download that is being made. It arrives whichever screen is open by then.
let awaited = null;
state.addEventListener("done", ({ detail }) => {
  if (awaited?.job === detail.job) download(awaited.name).catch((error) => notify(error.message));
  awaited = null;
});

function downloads(values, offered) {
  const fetching = (name, job) => async () => {
    awaited = job ? { name, job } : awaited;
    await (job ? startWork(job) : download(name, values));
  };
  const rows = offered.map(([name, text, job]) => div("row", action(name, fetching(name, job)), muted(text)));
  return [element("h2", {}, "Downloads"), div("card downloads", ...rows)];
}

const calls = ({ estimate, low, high }) => element("span", {}, element("strong", {}, estimate === null ? "" : `${number(estimate)} `), estimate !== null && low === high ? "exactly" : estimate === null ? `${number(low)} to ${number(high)}` : `(${number(low)} to ${number(high)})`);
const place = (row) => (row.recorder === "all" ? "All recorders" : recorderName(row.recorder));
const judged = (row) => [calls(row), number(row.detections), number(row.confirmed), number(row.rejected)];
const JUDGED = ["Calls (95% interval)", "Detections", "Accepted", "Rejected"];

function misses(rows) {
  if (!rows.length) return muted("To estimate how many calls the model misses, mark every call in some recordings that it has not learnt from, and press Heard whole.");
  const percent = (share) => `${number(100 * share)}%`;
  return table(["Recorder", "Class", "Calls in audio heard whole", "Missed", "Share missed (95% interval)"], rows.map((row) => [place(row), row.label, number(row.calls), number(row.missed), `${percent(row.share)} (${percent(row.low)} to ${percent(row.high)})`]), 2);
}

// It takes a second or so to draw, and must not hold up the tables.
function chart(values, signal) {
  const frame = div("chart");
  request("counts/chart", values, { signal }).then((response) => response.blob()).then((picture) => {
    if (!picture.size) return;
    const src = URL.createObjectURL(picture);
    frame.append(element("img", { src, alt: "The table below as a plot: calls over time, with their intervals", onload: () => URL.revokeObjectURL(src) }));
  }).catch((error) => signal.aborted || frame.append(warning(error.message)));
  return frame;
}

export async function showCounts(section, asked, signal) {
  if (!state.status.model) {
    const none = empty("There is nothing to count yet", "A count starts from a model's detections.", link("Go to Model", "model", {}, "button primary"));
    return section.append(none, ...(state.status.classes.length ? downloads({}, DOWNLOADS.slice(2, 3)) : []));
  }
  await allSaved().catch(() => {});
  const values = { per: PERIODS.includes(asked.per) ? asked.per : "day", confirm: asked.confirm ?? 1 }, page = Number(asked.page) || 0;
  const counts = await get("counts", { ...values, page }, signal), change = (more) => { location.hash = address("counts", { ...values, ...more }); };
  const isOnePlace = new Set(counts.totals.map(place)).size <= 2, totals = counts.totals.filter((row) => !isOnePlace || row.recorder !== "all");
  const { is_exact } = counts, sampled = totals.some((row) => row.detections && row.estimate !== null) ? counts.sampled : 0, halving = (row) => (row.verdicts_to_halve ? number(row.verdicts_to_halve) : "");
  const advice = is_exact
    ? "Every detection has a verdict, so no sample is needed."
    : sampled ? `The interval rests on ${counted(sampled, "detection")} drawn at random. You may have judged some of them earlier. Judge more to narrow it.` : "To turn detections into a count with an interval, judge a random sample of them.";
  const sample = !is_exact && link("Judge the random sample", "review", { queue: "sample" }, `button${sampled ? "" : " primary"}`);
  section.append(
    div("card next", element("h1", { className: "result" }, counts.summary), div("row", muted(`These are the detections of model ${state.status.model}, so calls that it missed are not counted. ${advice}`), sample)),
    ...counts.warnings.map(warning),
    table(["Recorder", "Class", ...JUDGED, "More verdicts to halve the interval"], totals.map((row) => [place(row), row.label, ...judged(row), halving(row)]), 2),
    misses(counts.missed),
  );
  // Recordings with no clock time have no days.
  if (counts.pages) section.append(
    div(
      "row heading",
      element("h2", {}, "Over time"),
      choice("By", PERIODS.map((each) => [each, each]), values.per, (per) => change({ per })),
      choice("Presence takes", [1, 2, 3, 5, 10].map((each) => [each, counted(each, "accepted call")]), values.confirm, (confirm) => change({ confirm })),
      link("Confirm each day", "review", { queue: "daily", confirm: values.confirm }, "button"),
    ),
    chart(values, signal),
    table(
      ["Recorder", values.per[0].toUpperCase() + values.per.slice(1), "Class", "Presence", ...JUDGED, "Effort (h)"],
      counts.rows.map((row) => [place(row), row[values.per], row.label, row.presence, ...judged(row), row.recorded_hours === null ? "" : number(row.recorded_hours, 2)]),
      4,
    ),
    pager(page, counts.pages, (text, to) => link(text, "counts", { ...values, page: to }, "button")),
  );
  section.append(...downloads(values, DOWNLOADS));
}
