// The controls above the spectrogram.
import { button, choice, div, element, link, number, setText } from "../parts.js";
import { SPEEDS } from "./playing.js";

export const KINDS = [["spectrogram", "Spectrogram"], ["lofar", "LOFAR"], ["demon", "DEMON"]];
const named = (control, name) => Object.assign(control, { ariaLabel: name, title: name });

function displayMenu({ looks, view }, does) {
  const input = (name, properties, read) => element("input", { ...properties, oninput: ({ target }) => does.setLook(name, read(target)) });
  const slider = (title, name, min, max, sign) => element("label", {}, title, input(name, { type: "range", min, max, value: sign * looks[name] }, ({ value }) => sign * value));
  const tick = (title, name) => element("label", {}, input(name, { type: "checkbox", checked: looks[name] }, ({ checked }) => checked), title);
  const [low, high] = ["Lowest", "Highest"].map((name) => named(element("input", { type: "number", min: 0, step: "any" }), `${name} frequency in Hz`));
  low.onchange = high.onchange = () => high.valueAsNumber > low.valueAsNumber && view.setBand(low.valueAsNumber, Math.min(high.valueAsNumber, view.top));
  const panel = div(
    "card",
    div("row", "From", low, "to", high, "Hz"),
    slider("Contrast", "range", -70, -10, -1),
    slider("Sharp in time or in pitch", "sharpness", -3, 3, 1),
    tick("Even out the noise", "is_even"),
    tick("Show detections", "has_detections"),
    choice("Playing speed", Object.keys(SPEEDS).map((name) => [name, name]), looks.speed, (speed) => does.setLook("speed", speed)),
  );
  const menu = element("details", { className: "display" }, element("summary", { className: "button" }, "Display"), panel);
  const drawBand = () => {
    for (const [own, value] of [[low, view.low], [high, view.high]]) if (own !== document.activeElement) own.value = value;
  };
  return [menu, drawBand];
}

// Returns its element, and a function that brings it up to date.
export function toolbar(stage, playing, does) {
  const { view, sounds, signal } = stage, { name, previous, next, clock } = view.recording;
  const turn = (text, title, way, id) => named(Object.assign(button(text, () => does.turn(way)), { disabled: id === null }), title);
  const group = (title, ...buttons) => div("group", element("span", { className: "muted" }, title), ...buttons);
  const time = element("span", { className: "muted clock" }), [display, drawBand] = displayMenu(stage, does);
  const play = button("Play", does.play, "primary play"), kind = choice("", KINDS, view.kind, (own) => view.setKind(own));
  const label = button("", does.askClass, "class"), heard = button("Heard whole", does.hear), undo = button("Undo", does.undo);
  named(kind.control, "Kind of picture");
  heard.title = view.recording.is_tabled ? "A table marks this recording, so all of it counts as heard" : "Every call in view has a box, or is accepted";
  addEventListener("pointerdown", ({ target }) => { display.open &&= display.contains(target); }, { signal });
  addEventListener("keydown", ({ key }) => { display.open &&= key !== "Escape"; }, { signal });
  const bar = div(
    "toolbar",
    div("row title", turn("‹", "Previous recording", "previous", previous), turn("›", "Next recording", "next", next), element("h1", { title: name }, name), time, link("All recordings", "recordings")),
    div(
      "row",
      play,
      group("Time", named(button("−", () => view.zoomTime(2)), "Zoom out in time"), named(button("+", () => view.zoomTime(0.5)), "Zoom in in time")),
      group("Pitch", named(button("−", () => view.zoomBand(2)), "Zoom out in frequency"), named(button("+", () => view.zoomBand(0.5)), "Zoom in in frequency")),
      kind,
      display,
      div("row marking", label, heard, undo, button("Help", does.help)),
    ),
  );

  function draw() {
    const { speed } = playing, pace = speed > 1 ? ` (${number(speed, 1)}× faster)` : speed && speed < 1 ? ` (${number(1 / speed, 1)}× slower)` : "";
    setText(play, playing.isOn ? `Stop${pace}` : "Play");
    kind.control.value = view.kind;
    setText(label, stage.label ? `New boxes: ${stage.label}` : "Name a class");
    heard.ariaPressed = sounds.isHeard(view.start, view.end);
    heard.disabled = view.recording.is_tabled;
    undo.disabled = !sounds.canUndo;
    // The recorder's own clock, whatever zone the browser is in.
    const now = clock && new Date(Date.parse(`${clock.slice(0, 23)}Z`) + 1000 * view.start).toISOString();
    time.textContent = now ? `${now.slice(0, 10)} ${now.slice(11, 19)}${clock.slice(23) && ` UTC${clock.slice(23).replace("+00:00", "")}`}` : "";
    drawBand();
  }
  return [bar, draw];
}
