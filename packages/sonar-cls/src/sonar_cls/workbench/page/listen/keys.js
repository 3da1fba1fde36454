// The Listen screen's keyboard, and the help that lists it.
import { button, div, element } from "../parts.js";
import { clamp } from "./view.js";

const GESTURES = [
  ["Draw a box", "Drag on the spectrogram, with the mouse or one finger."],
  ["Change a box", "Press it, and then drag it or its edges."],
  ["Move in time", "Scroll, drag the time axis or the strip below it, or drag with two fingers."],
  ["Zoom", "Pinch, or scroll with Ctrl. Scroll on the frequency axis to zoom in frequency."],
  ["Play", "Press the spectrogram where you want to start, and then Play. Only the band in view is heard."],
  ["Heard whole", "Once every call in view has a box or is accepted, say so. The rest is then learnt as background."],
];
const KEYS = [
  ["Space", "play or stop"], ["← →", "move in time"], ["↑ ↓", "move in frequency"], ["+ −", "zoom in time"], ["Shift ↑ ↓", "zoom in frequency"],
  ["F", "show the full band"], ["N P", "next or previous sound"], ["A R U", "accept, reject or unsure"], ["1 to 9", "choose a class"], ["L", "relabel"],
  ["B", "new box"], ["E", "edit the box"], ["Delete", "delete"], ["Z", "undo"], ["H", "heard whole"], ["V", "next kind of picture"], ["[ ]", "other recordings"], ["Esc", "select nothing"],
];
export const EDITING = "The arrows move the box, and with Shift they resize it. Enter saves it, and Esc gives up.";

export function helpDialog() {
  const dialog = element("dialog", { className: "card help", ariaLabel: "Help" });
  dialog.append(
    element("h2", {}, "How to listen and mark"),
    ...GESTURES.map(([name, text]) => element("p", {}, element("strong", {}, `${name}. `), text)),
    div("keys muted", ...KEYS.map(([key, text]) => element("span", {}, element("kbd", {}, key), " ", text))),
    button("Close", () => dialog.close()),
  );
  return dialog;
}

function nudged(box, view, across, up, isResized) {
  const moved = { ...box };
  for (const [one, other, most, step] of [["start", "end", view.recording.seconds, (across * view.span) / 300], ["low", "high", view.recording.sample_rate / 2, (up * (view.high - view.low)) / 100]]) {
    if (!step || box[other] === null) continue;
    const shift = clamp(step, isResized ? Math.min(0, box[one] - box[other] + Math.abs(step)) : -box[one], most - box[other]);
    moved[other] += shift;
    if (!isResized) moved[one] += shift;
  }
  return moved;
}

// `does` has the screen's actions by name.
export function attachKeys(stage, does) {
  const { view, sounds, signal } = stage;
  const middleBox = () => {
    const time = stage.cursor > view.start && stage.cursor < view.end ? stage.cursor : view.start + 0.48 * view.span, third = (view.high - view.low) / 3;
    const band = view.hasBand ? { low: view.low + third, high: view.high - third } : { low: null, high: null };
    return { kind: "box", start: time, end: Math.min(time + view.span / 25, view.end), ...band };
  };
  const edit = (draft) => {
    stage.draft = draft && { ...draft, isByKeys: true };
    does.redraw();
  };
  const repeatable = {
    "+": () => view.zoomTime(0.5), "=": () => view.zoomTime(0.5), "-": () => view.zoomTime(2),
    n: () => does.step(1), p: () => does.step(-1),
    pageup: () => view.setTime(view.start - view.span), pagedown: () => view.setTime(view.end),
  };
  const single = {
    " ": does.play, a: () => does.judge("accepted"), r: () => does.judge("rejected"), u: () => does.judge("unsure"),
    l: does.relabel, z: does.undo, h: does.hear, v: does.nextKind, "?": does.help, delete: does.remove, backspace: does.remove,
    f: () => view.setBand(0, Infinity), home: () => view.setTime(0), end: () => view.setTime(Infinity),
    "[": () => does.turn("previous"), "]": () => does.turn("next"),
    b: () => edit(middleBox()), e: () => does.inSight()?.kind === "box" && edit({ ...sounds.selected, of: sounds.selected }),
    escape: () => (stage.draft ? edit(null) : sounds.select(null)),
  };

  addEventListener("keydown", (event) => {
    const { target, shiftKey, repeat } = event, key = event.key.toLowerCase(), isUndo = key === "z" && !shiftKey;
    if (event.altKey || ((event.ctrlKey || event.metaKey) && !isUndo) || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    if (target.matches("input, select")) return key === "escape" && stage.canvas.focus();
    if ([" ", "enter"].includes(key) && target.matches("button, a, summary")) return;
    const [across, up] = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, 1], arrowdown: [0, -1] }[key] ?? [];
    if (across !== undefined) {
      if (stage.draft) edit(nudged(stage.draft, view, across, up, shiftKey));
      else if (across) view.setTime(view.start + across * view.span * (shiftKey ? 1 : 0.25));
      else if (shiftKey) view.zoomBand(1.5 ** -up);
      else view.panBand((up * (view.high - view.low)) / 5);
    } else if (key === "enter" && stage.draft) does.box(stage.draft);
    else if (/^[1-9]$/.test(key)) does.chooseClass(key - 1);
    else if (Object.hasOwn(repeatable, key)) repeatable[key]();
    else if (!Object.hasOwn(single, key)) return;
    else if (!repeat) single[key]();
    event.preventDefault();
  }, { signal });
}
