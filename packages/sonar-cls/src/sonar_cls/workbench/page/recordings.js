// Recorders against days, and the recordings of one day.
import { action, address, choice, counted, div, duration, element, link, muted, number, pager, recorderName, table } from "./parts.js";
import { get, state } from "./server.js";
import { nextStep } from "./steps.js";

const CELLS_AT_ONCE = 1200, DAY = 86_400_000;
const [DAYS, MONTHS] = [{ dateStyle: "long" }, { month: "short", year: "numeric" }].map((parts) => new Intl.DateTimeFormat("en-GB", { ...parts, timeZone: "UTC" }));
const dayName = (day) => (day ? DAYS.format(new Date(day)) : "no known date");
const brief = (count) => (count < 1000 ? String(count) : `${number(count / 1000, count < 10_000 ? 1 : 0)}k`);

function cellOf(cell, most, values) {
  const { recorder, day, seconds, heard, calls, detections } = cell;
  const facts = [`${duration(seconds)} of effort`, detections !== null && counted(detections, "detection"), `${counted(calls, "call")} marked`, `${duration(heard)} heard whole`];
  const title = `${recorderName(recorder)}, ${dayName(day)}: ${facts.filter(Boolean).join(", ")}`;
  const chosen = values.cell === `${day} ${recorder}`;
  const own = link("", "recordings", { label: values.label, days: values.days, cell: chosen ? "" : `${day} ${recorder}` }, `cell${calls ? " marked" : ""}`);
  own.append(element("b", {}, detections === null ? "" : brief(detections)), element("small", {}, duration(seconds)));
  own.style.setProperty("--heat", Math.sqrt((detections ?? 0) / (seconds || 1) / most));
  own.style.setProperty("--heard", Math.min(1, heard / (seconds || 1)));
  return Object.assign(own, { title, ariaLabel: title, ariaCurrent: chosen ? "true" : null });
}

function calendar(cells, values) {
  const recorders = Map.groupBy(cells, (cell) => cell.recorder), every = [...new Set(cells.map((cell) => cell.day))].sort();
  const size = Math.max(14, Math.floor(CELLS_AT_ONCE / recorders.size)), page = Number(values.days) || 0, days = every.slice(page * size, (page + 1) * size);
  const most = cells.reduce((top, cell) => Math.max(top, (cell.detections ?? 0) / (cell.seconds || 1)), 1e-9);
  // Days with no recording take no room, and a gap shows where they were.
  const gaps = days.map((day, index) => (index && new Date(day) - new Date(days[index - 1]) !== DAY ? "gap" : ""));
  const heading = (day, index) => {
    const isNewMonth = day.slice(0, 7) !== days[index - 1]?.slice(0, 7);
    const month = element("small", {}, day && isNewMonth ? MONTHS.format(new Date(day)) : "");
    return element("th", { scope: "col", className: gaps[index] }, month, day ? String(Number(day.slice(8))) : "No date");
  };
  const rows = [...recorders].map(([recorder, own]) => {
    const byDay = new Map(own.map((cell) => [cell.day, cell]));
    const line = days.map((day, index) => element("td", { className: gaps[index] }, byDay.has(day) ? cellOf(byDay.get(day), most, values) : ""));
    return element("tr", {}, element("th", { scope: "row" }, recorderName(recorder)), ...line);
  });
  const grid = element("table", {}, element("thead", {}, element("tr", {}, element("th"), ...days.map(heading))), element("tbody", {}, ...rows));
  const turn = (text, to) => link(text, "recordings", { label: values.label, days: to }, "button");
  return [div("scroll calendar", grid), pager(page, Math.ceil(every.length / size), turn, ["Earlier days", "Later days"])];
}

function timeFinder(cells, listed) {
  const timed = cells.filter((cell) => cell.day), recorders = [...new Set(timed.map((cell) => cell.recorder))];
  if (!timed.length) return "";
  const first = listed.find((each) => each.clock);
  const recorder = choice("Go to", recorders.map((name) => [name, recorderName(name)]), (first ?? timed[0]).recorder, () => {});
  const time = element("input", { type: "datetime-local", step: 1, ariaLabel: "Time", value: first?.clock.slice(0, 19) ?? `${timed[0].day}T00:00:00` });
  const go = action("Open", async () => {
    location.hash = address("listen", await get("moment", { recorder: recorder.control.value, time: time.value }));
  });
  time.addEventListener("keydown", ({ key }) => key === "Enter" && go.click());
  return div("row", recorder, time, go);
}

function listing({ recordings, pages }, values) {
  const rows = recordings.map((each) => [
    each.error ? div("", each.name, element("small", { className: "bad" }, each.error)) : link(each.name, "listen", { id: each.id }),
    each.recorder,
    each.clock.slice(0, 19).replace("T", " "),
    each.error ? "" : duration(each.seconds),
    each.calls ? number(each.calls) : "",
    each.detections === null ? "" : number(each.detections),
    each.heard ? `${number((100 * each.heard) / (each.seconds || each.heard))}%` : "",
  ]);
  if (!rows.length) return [muted("No recording has such a name.")];
  const turn = (text, page) => link(text, "recordings", { ...values, page }, "button");
  return [table(["Recording", "Recorder", "Begins", "Length", "Calls marked", "Detections", "Heard whole"], rows, 3), pager(Number(values.page) || 0, pages, turn)];
}

export async function showRecordings(section, values, signal) {
  const [, day, recorder] = /^(\S*) (.*)$/s.exec(values.cell ?? "") ?? [];
  const [overview, first] = await Promise.all([get("overview", { label: values.label }, signal), get("recordings", values, signal)]);
  const { model, classes } = state.status, list = div("", ...listing(first, values));
  const finder = element("input", { type: "search", placeholder: "Find by name", ariaLabel: "Find a recording by name", maxLength: 200, value: values.name ?? "" });
  finder.oninput = async () => {
    const asked = { ...values, name: finder.value, page: "" }, found = await get("recordings", asked, signal).catch(() => null);
    if (!found || asked.name !== finder.value) return;
    history.replaceState(null, "", address("recordings", asked));
    list.replaceChildren(...listing(found, asked));
  };
  const labels = [["", "All classes"], ...classes.map(({ label }) => [label, label])];
  const filter = classes.length > 1 && choice("Show", labels, values.label ?? "", (label) => { location.hash = address("recordings", { ...values, label }); });
  const unread = overview.unreadable ? ` ${counted(overview.unreadable, "recording")} cannot be read, and ${overview.unreadable > 1 ? "are" : "is"} first in the list below.` : "";
  section.append(
    nextStep(),
    div("row heading", element("h1", {}, `${counted(overview.recordings, "recording")}, ${duration(overview.seconds)} in all`), filter),
    muted(`Each square is one recorder's day, with ${model ? `the detections of model ${model} and ` : ""}its effort. A dot shows marked calls, and a green line what was heard whole.${unread}`),
    ...calendar(overview.cells, values),
    ...overview.notes.map((note) => muted(note)),
    div("row heading", element("h2", {}, day === undefined ? "All recordings" : `${recorderName(recorder)}, ${dayName(day)}`), finder, timeFinder(overview.cells, first.recordings)),
    list,
  );
  return () => section.querySelector(".cell[aria-current]")?.focus();
}
