// Below the spectrogram: the selected sound with its measures, or else what to do next.
import { VERDICTS } from "../deck/card.js";
import { SoundExcerpt } from "../deck/player.js";
import { isOwn } from "../outbox.js";
import { address, button, counted, div, duration, element, link, muted, number, setText } from "../parts.js";
import { get, state } from "../server.js";
import { total, WANTED_BOXES } from "../steps.js";
import { EDITING } from "./keys.js";

const SOURCES = { box: "box", tabled: "from a table", detection: "detection" };

function advice({ sounds, view }) {
  const calls = total("accepted");
  if (view.kind === "demon") return "DEMON shows the rhythm of a propeller's noise. The shaft's rate and its multiples are level lines.";
  if (view.kind === "lofar") return "LOFAR shows steady tones, such as a ship's machinery, as level lines.";
  if (state.status.model) return `Dashed boxes are detections${sounds.recording.is_cut ? ", of which only the strongest are shown here" : ""}. Press one to judge it, or drag a box around a call that was missed.`;
  if (!calls) return "Drag a box around a call. Scroll, or drag the strip above, to move through the recording.";
  return `${counted(calls, "call")} marked in this project.${calls < WANTED_BOXES ? ` About ${WANTED_BOXES} are enough to start.` : ""}`;
}

function measures(item, stage) {
  const { start, end, low, high, score } = item, own = element("span", { className: "muted" });
  const band = high ? `${number(low)} to ${number(high)} Hz` : "";
  own.textContent = [`at ${SoundExcerpt.clock(start, 2)}`, duration(end - start), band, score ? `score ${Math.min(score, 0.999).toFixed(3)}` : ""].filter(Boolean).join(" · ");
  if (end > start) get(`recordings/${stage.sounds.id}/peak`, { start, end, low, high }, stage.signal).then(([hertz, level]) => own.append(` · peak at ${number(hertz)} Hz, ${number(level)} dB over the noise`), () => {});
  return own;
}

function description(item, stage) {
  const how = `${item.kind === "verdict" ? item.verdict : SOURCES[item.kind]}${item.reviewer ? ` by ${item.reviewer}` : ""}`;
  return [element("strong", {}, item.label || "no class"), ` ${how}${item.isDisputed ? ", but reviewers disagree" : ""} `, measures(item, stage)];
}

// It keeps its room, so that a verdict moves no button from under the pointer.
const veil = (control, isVeiled) => control.classList.toggle("veiled", isVeiled);

// They are made once, since a press is lost if its button is replaced before the release.
function controls(stage, does) {
  const verdicts = Object.entries(VERDICTS).map(([value, text]) => Object.assign(button(text, () => does.judge(value)), { value }));
  const judging = div("verdicts", ...verdicts), remove = button("", does.remove, "remove"), like = link("More like this", "review", {}, "button");

  function draw(item) {
    const isJudged = item.kind === "verdict";
    judging.hidden = item.kind === "box";
    for (const each of verdicts) each.ariaPressed = isJudged && isOwn(item) && item.verdict === each.value;
    veil(remove, !item.key || (isJudged && !isOwn(item)));
    setText(remove, isJudged ? "Take back" : "Delete");
    like.hidden = !state.status.model;
    veil(like, item.kind === "detection" || (item.verdict ?? "accepted") !== "accepted");
    like.href = address("review", { queue: "like", label: item.label, like: `${stage.sounds.id} ${Math.trunc(item.start * 1000)}` });
  }
  return [[judging, button("Relabel", does.relabel), remove, like], draw];
}

// Returns its element, and a function that brings it up to date.
export function panel(stage, does) {
  const hint = muted(), about = div("about"), [buttons, drawButtons] = controls(stage, does), own = div("row own", about, ...buttons);
  hint.ariaLive = about.ariaLive = "polite";
  const onward = link("Find more like them", "review", { queue: "like" }, "button");
  const step = (text, title, way) => Object.assign(button(text, () => does.step(way)), { ariaLabel: title, title });
  const steps = div("group", step("‹", "Previous sound", -1), step("›", "Next sound", 1));
  let drawn;

  function draw() {
    const item = stage.sounds.selected, text = stage.draft?.isByKeys ? EDITING : item ? "" : advice(stage), key = JSON.stringify(item);
    onward.hidden = Boolean(state.status.model);
    veil(onward, !total("accepted"));
    onward.classList.toggle("primary", total("accepted") >= WANTED_BOXES);
    steps.hidden = !stage.shown.length;
    setText(hint, text);
    hint.hidden = !text;
    own.hidden = Boolean(text);
    if (text) return;
    drawButtons(item);
    if (key !== drawn) about.replaceChildren(...description(item, stage));
    drawn = key;
  }
  return [div("card row panel", steps, hint, own, onward), draw];
}
