// One recording: to look at, to listen to, and to mark.
import { Relabeller } from "../deck/relabel.js";
import { allSaved, outbox } from "../outbox.js";
import { address, counted, div, empty, link, notify } from "../parts.js";
import { refresh, state } from "../server.js";
import { attachGestures } from "./gestures.js";
import { attachKeys, helpDialog } from "./keys.js";
import { panel } from "./panel.js";
import { Playing } from "./playing.js";
import { Sounds } from "./sounds.js";
import { Stage } from "./stage.js";
import { KINDS, toolbar } from "./toolbar.js";
import { View } from "./view.js";

const LOOKS = { range: 29, sharpness: 0, is_even: true, has_detections: true, speed: "audible" };
const ADDRESS_DELAY_MILLISECONDS = 150;
// They last from one recording to the next, and across visits to other screens.
let lastValues = null, lastLabel = "";

function actionsOn(stage, playing, { relabeller, help, redraw }) {
  const { view, sounds, looks } = stage;
  const classes = () => [...new Set([...state.status.classes.map(({ label }) => label), stage.label])].filter(Boolean);
  const setLabel = (label) => {
    lastLabel = stage.label = label;
    redraw();
  };
  const ask = (title, onChoice) => {
    relabeller.element.ariaLabel = relabeller.element.querySelector("h2").textContent = title;
    relabeller.name.maxLength = 100;
    relabeller.ask(classes(), onChoice);
  };
  // A key must not act on a sound that has been scrolled away.
  const inSight = () => (sounds.selected?.end >= view.start && sounds.selected.start <= view.end ? sounds.selected : null);
  const giveLabel = (item, label) => (item.kind === "box" ? sounds.edit(item, { label }) : sounds.judge(item, "accepted", label));
  return {
    redraw,
    inSight,
    play: () => playing.toggle(),
    help: () => help.showModal(),
    askClass: () => ask("Which class are new boxes?", setLabel),
    relabel: (_, item = inSight()) => item && ask("Which class is it?", (label) => giveLabel(item, label)),
    remove: () => inSight() && sounds.remove(inSight()),
    judge: (decision) => inSight() && inSight().kind !== "box" && sounds.judge(inSight(), decision),
    nextKind: () => view.setKind(KINDS[(KINDS.findIndex(([kind]) => kind === view.kind) + 1) % KINDS.length][0]),
    box({ of, start, end, low, high }) {
      stage.draft = null;
      if (of) sounds.edit(of, { start, end, low, high });
      else if (stage.label) sounds.addBox({ start, end, low, high }, stage.label);
      else {
        ask("What do you call this sound?", (label) => {
          setLabel(label);
          sounds.addBox({ start, end, low, high }, label);
        });
      }
    },
    hear() {
      const isHeard = sounds.isHeard(view.start, view.end);
      // A call that has only a detection on it looks marked, and would be learnt as background.
      const open = isHeard ? [] : stage.shown.filter((item) => item.kind === "detection" && item.end > view.start && item.start < view.end);
      if (view.recording.is_tabled) return;
      if (!open.length) return sounds.setHeard(view.start, view.end, !isHeard);
      notify(`Accept or reject ${counted(open.length, "detection")} in view first. Whatever has no box or verdict is then learnt as background.`);
      sounds.select(open[0]);
    },
    chooseClass(index) {
      if (!classes()[index]) return;
      if (inSight()) giveLabel(inSight(), classes()[index]);
      setLabel(classes()[index]);
    },
    undo() {
      const mark = sounds.undo();
      if (mark) view.reveal(mark);
    },
    step(way) {
      const items = way > 0 ? stage.shown : stage.shown.toReversed();
      const item = inSight() ? items[items.indexOf(inSight()) + 1] : items.find((each) => (way > 0 ? each.end > view.start : each.start < view.end));
      if (!item) return;
      view.reveal(item);
      sounds.select(item);
    },
    turn(way) {
      if (view.recording[way] !== null) location.hash = address("listen", { ...view.values, id: view.recording[way], start: "", ...(view.high < view.top ? {} : { high: "" }) });
    },
    setLook(name, value) {
      looks[name] = value;
      localStorage.setItem("looks", JSON.stringify(looks));
      redraw();
    },
  };
}

// Marks from another tab, a new model, and a server that is back.
function followServer(stage, redraw) {
  const { sounds, signal } = stage, version = () => `${state.status.revision} ${state.status.model}`;
  let known = version(), saved = outbox.saved, wasLost = false;
  state.addEventListener("change", () => {
    if (wasLost && !state.problem) stage.tiles.retry();
    wasLost = Boolean(state.problem);
    if (outbox.waiting.length || wasLost) return;
    if (saved !== outbox.saved) {
      saved = outbox.saved;
      refresh();
    } else if (known !== version()) {
      known = version();
      sounds.load().catch(() => {});
    }
    redraw();
  }, { signal });
}

export async function showListen(section, asked, signal) {
  const values = asked.id ? asked : (lastValues ?? { id: state.status.first_recording });
  let draws = [], timer;
  const redraw = () => {
    for (const draw of draws) draw();
  };
  await allSaved().catch(() => {});
  const sounds = new Sounds(Number(values.id), signal, redraw);
  await sounds.load();
  const { recording } = sounds;
  if (recording.error) {
    const onward = recording.next !== null && link("Next recording", "listen", { id: recording.next }, "button");
    return section.append(empty(`${recording.name} cannot be read`, recording.error, onward, link("All recordings", "recordings", {}, "button")));
  }
  const keepAddress = () => {
    lastValues = { id: recording.id, ...view.values };
    clearTimeout(timer);
    const here = location.hash;
    timer = setTimeout(() => !signal.aborted && here === location.hash && history.replaceState(null, "", address("listen", lastValues)), ADDRESS_DELAY_MILLISECONDS);
  };
  const view = new View(recording, values, () => {
    keepAddress();
    redraw();
  });
  const stage = new Stage(view, sounds, { ...LOOKS, ...JSON.parse(localStorage.getItem("looks")) }, signal), playing = new Playing(stage, redraw);
  stage.label = lastLabel || (state.status.classes.toSorted((one, other) => other.accepted - one.accepted)[0]?.label ?? "");
  const relabeller = new Relabeller(), help = helpDialog(), does = actionsOn(stage, playing, { relabeller, help, redraw });
  const [above, drawAbove] = toolbar(stage, playing, does), [below, drawBelow] = panel(stage, does);
  draws = [drawAbove, drawBelow, () => stage.redraw()];
  attachGestures(stage, does.box);
  attachKeys(stage, does);
  followServer(stage, redraw);
  // After a press on a control, Space is still for playing.
  section.addEventListener("click", ({ detail, target }) => detail && target.matches("button") && !document.querySelector("dialog[open]") && stage.canvas.focus({ preventScroll: true }));
  section.addEventListener("change", ({ target }) => target.matches("select:hover") && stage.canvas.focus({ preventScroll: true }));
  section.append(above, stage.element, stage.whole, div("deck", below, relabeller.element, help));
  const middle = (Number(values.from) + Number(values.to)) / 2, [linked] = sounds.items.filter((item) => item.start <= middle && middle <= item.end);
  if (values.from && !linked) stage.cursor = Number(values.from);
  sounds.select(linked);
  keepAddress();
  return () => stage.canvas.focus({ preventScroll: true });
}
