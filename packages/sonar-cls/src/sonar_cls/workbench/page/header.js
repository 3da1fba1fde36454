// What is true on every screen: the project, whether all is saved, a lost server, and the work under way.
import { outbox, reviewer, send } from "./outbox.js";
import { action, button, element, link, notify, number, setText } from "./parts.js";
import { post, refresh, state } from "./server.js";

const [project, synthetic, saved, who, problem, strip] = ["project", "synthetic", "saved", "reviewer", "problem", "work"].map((id) => document.getElementById(id));
const stage = element("span", { role: "status" }), bar = element("progress", { ariaLabel: "Progress" });
const trouble = element("span");
let ended = null;

strip.append(stage, bar, action("Stop", () => post("work/stop").then(refresh)));
problem.append(trouble, button("Try again", () => refresh().then(send)));
who.onclick = () => {
  const name = prompt("Your name, which is saved with each of your marks and verdicts:", reviewer())?.replace(/\s+/g, " ").trim();
  if (name) localStorage.setItem("reviewer", name.slice(0, 100));
  draw();
};

function drawWork(work) {
  strip.hidden = work.outcome !== "running" || Boolean(state.problem);
  ended ??= work.outcome === "running" ? 0 : work.number;
  if (work.outcome === "running") {
    setText(stage, work.total ? `${work.stage}: ${number(work.done)} of ${number(work.total)}` : `${work.stage}…`);
    if (work.done) Object.assign(bar, { max: work.total, value: work.done });
    else bar.removeAttribute("value");
  } else if (ended !== work.number) {
    ended = work.number;
    if (work.outcome === "failed") notify(`That did not work. ${work.error}`);
    else if (work.outcome === "stopped") notify("Stopped. Your marks are safe, and recordings that were finished will not be heard again.");
    else if (work.job === "learn" && !location.hash.startsWith("#/model")) notify(`Model ${state.status.model} is ready. `, link("See how it does", "model"));
    else if (work.job === "like" && work.notes?.length) notify(work.notes.slice(0, 3).join(" "));
  }
}

function draw() {
  const unsaved = outbox.waiting.length, cause = state.problem || (unsaved ? outbox.problem : "");
  problem.hidden = !cause;
  setText(trouble, unsaved ? `Your latest marks are not saved. ${cause}` : cause);
  saved.dataset.state = unsaved ? (cause ? "failed" : "saving") : "saved";
  setText(saved, unsaved ? (cause ? "Not saved" : "Saving…") : outbox.saved ? "Saved" : "");
  if (!state.status) return;
  setText(project, state.status.project.name);
  setText(who, reviewer());
  synthetic.hidden = !state.status.project.is_synthetic;
  drawWork(state.status.work);
}

state.addEventListener("change", draw);
