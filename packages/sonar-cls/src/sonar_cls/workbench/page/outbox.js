// Marks on their way to the disk. They go one at a time and in order, and one that fails waits for another try.
import { notify } from "./parts.js";
import { announce, post, state } from "./server.js";

// By a mark's key, the last row of it that this tab has seen.
const rows = new Map();
let isBusy = false;

export const outbox = { waiting: [], problem: "", saved: 0 };
export const reviewer = () => localStorage.getItem("reviewer") || state.status.reviewer;
export const noteRow = ({ key, row }) => rows.set(key, row);
export const isWaiting = (key) => outbox.waiting.some(({ mark }) => mark.key === key);

// `show` is told how it fares: "saving", "not saved", or "saved" once it is on the disk.
export function save(mark, show = () => {}) {
  outbox.waiting.push({ mark: { ...mark, reviewer: reviewer() }, show });
  show("saving");
  send();
}

// Before work that must see every mark.
export async function allSaved() {
  while (outbox.waiting.length && !outbox.problem) await new Promise((resolve) => setTimeout(resolve, 20));
  if (outbox.waiting.length) throw new Error("Some marks are not saved yet, so this must wait.");
}

export async function send() {
  if (isBusy || !outbox.waiting.length) return announce("change");
  isBusy = true;
  announce("change");
  while (outbox.waiting.length) {
    const { mark, show } = outbox.waiting[0];
    let outcome = mark.is_removed ? "" : "saved";
    try {
      const { row, warning } = await post("marks", { ...mark, seen: rows.get(mark.key) ?? null });
      rows.set(mark.key, row);
      outbox.saved += 1;
      if (warning) notify(warning);
    } catch (error) {
      outbox.problem = error.message;
      if (error.status !== 400) {
        for (const each of outbox.waiting) each.show("not saved");
        break;
      }
      // No later try could save it, and it must not hold up the rest.
      notify(`A mark was not saved. ${error.message}`);
      outcome = "not saved";
    }
    outbox.problem = "";
    outbox.waiting.shift();
    if (!isWaiting(mark.key)) show(outcome);
  }
  isBusy = false;
  announce("change");
}

export const isOwn = (mark) => (mark.reviewer ?? reviewer()) === reviewer();

// The same in every tab, and another for each reviewer, so that nobody's verdict replaces another's.
const verdictKey = (item) => (item.key && isOwn(item) ? item.key : `${item.recording} ${item.start.toFixed(3)} ${item.original} ${reviewer()}`);

// An empty decision takes the verdict back.
export function verdictOn(item, decision, label) {
  const { recording, start, end, low, high, score, original } = item;
  const verdict = { verdict: decision || "unsure", is_removed: !decision, label, original_label: original };
  return { key: verdictKey(item), kind: "verdict", recording, start, end, low, high, score, ...verdict };
}

state.addEventListener("status", send);
addEventListener("beforeunload", (event) => outbox.waiting.length && event.preventDefault());
