// Where the user is on the way from raw recordings to a count, and what comes next.
import { allSaved } from "./outbox.js";
import { action, address, counted, div, element, link, muted } from "./parts.js";
import { startWork, state } from "./server.js";

export const WANTED_BOXES = 5;
export const total = (status) => state.status.classes.reduce((sum, each) => sum + each[status], 0);

export function learnButton(className = "primary") {
  return action("Learn", async () => {
    await allSaved();
    await startWork("learn");
    location.hash = address("model");
  }, className);
}

function steps() {
  const { model, verdicts, is_model_behind } = state.status, calls = total("accepted");
  return [
    {
      name: "Box a few calls",
      isDone: calls >= WANTED_BOXES || verdicts > 0 || model > 0,
      text: `Look through a recording, and drag a box around about ${WANTED_BOXES} clear calls.${calls ? ` You have ${counted(calls, "call")} so far.` : ""}`,
      actions: [link("Start listening", "listen", {}, "button primary")],
    },
    {
      name: "Judge more like them",
      isDone: verdicts > 0 || model > 0 || calls >= 10 * WANTED_BOXES,
      text: "The workbench looks for sounds like your boxes. Accept those that are calls, and reject the rest.",
      actions: [link("Find more like them", "review", { queue: "like" }, "button primary")],
    },
    {
      name: "Learn",
      isDone: model > 0,
      text: "A model learns from your marks, and searches every recording.",
      actions: [learnButton()],
    },
    {
      name: "Improve and count",
      text: "Judge the doubtful detections and learn again, until many of them are not calls. Then judge a random sample, which gives a count with an interval.",
      actions: [
        link("Judge the doubtful", "review", { queue: "doubtful" }, "button primary"),
        is_model_behind && learnButton(""),
        link("Count", "counts", {}, "button"),
      ],
    },
  ];
}

export function nextStep() {
  const all = steps(), next = all.find((step) => !step.isDone);
  const items = all.map((step) => element("li", { className: step.isDone ? "done" : "", ariaCurrent: step === next ? "step" : null }, step.name));
  return div("card next", element("ol", {}, ...items), div("row", muted(next.text), ...next.actions));
}
