// Shows the screen that the address names. Each is a function of (container, the address's values, a signal that ends it).
import "./header.js";
import { showCounts } from "./counts.js";
import { showListen } from "./listen/screen.js";
import { showModel } from "./model.js";
import { button, element, empty, muted, notify } from "./parts.js";
import { showRecordings } from "./recordings.js";
import { showReview } from "./review.js";
import { refresh, state } from "./server.js";

const SCREENS = { recordings: showRecordings, listen: showListen, review: showReview, model: showModel, counts: showCounts };
const PATIENCE_MILLISECONDS = 400;
const main = document.querySelector("main");
let ending = new AbortController(), shown = "";

async function route() {
  const [, asked, search] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash), name = Object.hasOwn(SCREENS, asked) ? asked : "recordings";
  if (shown !== name) notify();
  ending.abort();
  ending = new AbortController();
  const { signal } = ending, section = element("section", { className: name });
  for (const each of document.querySelectorAll("header nav a")) each.ariaCurrent = each.hash === `#/${name}` ? "page" : null;
  main.ariaBusy = "true";
  // The last screen stays until this one is ready, unless that takes long.
  const waiting = setTimeout(() => signal.aborted || main.replaceChildren(muted("Loading…")), PATIENCE_MILLISECONDS);
  let onShown;
  try {
    await refresh();
    if (!state.status) throw new Error(state.problem);
    onShown = await SCREENS[name](section, Object.fromEntries(new URLSearchParams(search)), signal);
  } catch (error) {
    section.replaceChildren(empty("This cannot be shown", error.message, button("Try again", route)));
    if (state.problem) state.addEventListener("status", route, { signal });
  }
  clearTimeout(waiting);
  if (signal.aborted) return;
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · ${state.status?.project.name ?? "Workbench"}`;
  main.replaceChildren(section);
  main.ariaBusy = "false";
  if (shown !== name) scrollTo(0, 0);
  shown = name;
  onShown?.();
}

addEventListener("hashchange", route);
state.addEventListener("again", route);
route();
