// Learning, how the model compares with an earlier one, and going back.
import { action, address, choice, counted, div, element, empty, link, muted, number, recorderName, soundLink, table, warning } from "./parts.js";
import { announce, download, get, isWorking, post, state } from "./server.js";
import { learnButton, total } from "./steps.js";

// With fewer marks than this, a difference between two models is mostly chance.
const ENOUGH = 20;
const CLASSES_NAMED = 5;

function lessons() {
  const { model, classes, is_model_behind } = state.status, learn = learnButton(model && !is_model_behind ? "" : "primary");
  const marks = classes.toSorted((one, other) => other.accepted - one.accepted).slice(0, CLASSES_NAMED).map(({ label, accepted, rejected }) => `${label}: ${counted(accepted, "call")} and ${number(rejected)} rejected`);
  if (classes.length > marks.length) marks.push(`There are ${number(classes.length)} classes in all`);
  const title = isWorking() && state.status.work.job === "learn" ? "Learning from your marks" : !model ? "Ready to learn" : is_model_behind ? "You have new marks to learn from" : "The model has been given all your marks";
  learn.disabled = isWorking();
  return div("card next", div("row", div("", element("h2", {}, title), muted(`${marks.join(". ")}.`)), learn));
}

// As "3 → 5", in the colour of a gain or a loss.
function change(counts, of, sign) {
  if (!of) return "";
  const gain = sign * (counts.at(-1) - counts[0]);
  return element("span", { className: gain > 0 ? "good" : gain < 0 ? "bad" : "" }, `${counts.join(" → ")} of ${of}${gain > 0 ? ", better" : gain < 0 ? ", worse" : ""}`);
}

function comparison({ total: { calls, found, rejected, false: fooled }, days, changes, changed }, model, against) {
  const method = muted("After the first ten of a class, one mark in five is held back from every model. Those, and marks made since, are the test. Most were suggested by a model, so they do not show how many calls all models miss.");
  if (!calls && !rejected) return [element("p", {}, "No mark can test it yet, since it has learnt from them all. Judge some more."), method];
  const account = (index) => [calls && `${found.at(index)} of ${counted(calls, "call")}`, rejected && `${fooled.at(index)} of ${counted(rejected, "rejected sound")}`].filter(Boolean).join(" and ");
  const result = `On marks that ${against ? "neither model learnt" : "it did not learn"} from, model ${model} detects ${account(-1)}.${against ? ` Model ${against} detects ${account(0)}.` : ""}`;
  const rows = days.map((day) => [recorderName(day.recorder), day.day || "no date", change(day.found, day.calls, 1), change(day.false, day.rejected, -1)]);
  const what = ({ is_call, is_better }) => (is_call ? (is_better ? "Call now found" : "Call now missed") : is_better ? "False alarm gone" : "New false alarm");
  const differences = changes.map((each) => [element("span", { className: each.is_better ? "good" : "bad" }, what(each)), each.label, soundLink(`${each.name} at ${number(each.start, 1)} s`, each)]);
  return [
    element("p", { className: "result" }, result, against && calls + rejected < ENOUGH ? " That is too few marks to say which is better." : ""),
    table(["Recorder", "Day", "Calls found", "Rejected sounds detected"], rows, 2),
    changed ? table([changed > changes.length ? `${changes.length} of ${number(changed)} changes` : "What changed", "Class", "Where"], differences, 3) : "",
    method,
  ];
}

function historyOf(models, current) {
  const use = (model) => action("Use this model", () => post("model", { model }).then(() => announce("again")));
  const rows = models.toReversed().map((each) => [
    `Model ${each.model}`,
    new Date(each.time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }),
    number(each.calls),
    number(each.detections),
    each.model === current ? element("strong", {}, "In use") : use(each.model),
  ]);
  return table(["Model", "Made", "Calls learnt from", "Detections", ""], rows, 2);
}

export async function showModel(section, values, signal) {
  const { model } = state.status, wasWorking = isWorking();
  state.addEventListener("status", () => (isWorking() !== wasWorking || state.status.model !== model) && announce("again"), { signal });
  if (!total("accepted") && !model) return section.append(empty("There is nothing to learn from yet", "Drag a box around a few calls first.", link("Start listening", "listen", {}, "button primary")));
  post("work/warm").catch(() => {});
  section.append(lessons());
  if (!model) return section.append(muted("The model learns what your calls sound like, and then searches every recording. The first time, it must listen to them all. After that it is much quicker."));
  const { models, thresholds, against, compared, notes } = await get("models", { against: values.against }, signal);
  const own = models.find((each) => each.model === model), others = models.filter((each) => each !== own).map((each) => [each.model, `Model ${each.model}`]);
  const least = Object.entries(thresholds).map(([label, value]) => `${value.toPrecision(2)} for ${label}`).join(", ");
  section.append(
    div("row heading", element("h1", {}, `Model ${model} made ${counted(own.detections, "detection")}`), link("Judge the doubtful", "review", { queue: "doubtful" }, "button"), link("Count", "counts", {}, "button")),
    muted(`A detection is a sound whose score reaches the threshold, which is ${least}. To improve the model, judge the doubtful and learn again.`),
    ...notes.map(warning),
    div("row heading", element("h2", {}, against ? "Did it get better?" : "How good is it?"), against && choice("Compare with", others, against, (other) => { location.hash = address("model", { against: other }); })),
    ...comparison(compared, model, against),
    div("row heading", element("h2", {}, "All models"), action("Download this model's report", () => download("report.html"))),
    historyOf(models, model),
  );
}
