// The canvas, and what is drawn on it at this moment.
import { SoundExcerpt } from "../deck/player.js";
import { div, element, number } from "../parts.js";
import { get, state } from "../server.js";
import { drawAxes, drawItems, drawLine, drawScores, drawWhole, prepared } from "./drawing.js";
import { Tiles } from "./tiles.js";
import { AXIS, LEFT, TRACE } from "./view.js";

const TRACE_DELAY_MILLISECONDS = 120;

export class Stage {
  // A box that is being drawn or changed, with the item that it is to replace as its `of`.
  draft = null;
  // Where playing starts, and where it has got to.
  cursor = null;
  playhead = null;
  pointer = null;
  // The class of new boxes. Its scores are traced, unless a sound of another is selected.
  label = "";
  #trace = null;
  #traced = "";
  #isDue = false;

  constructor(view, sounds, looks, signal) {
    Object.assign(this, { view, sounds, looks, signal, tiles: new Tiles(view, looks, signal, () => this.redraw()) });
    this.canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Spectrogram. Press the question mark for its keys." });
    this.whole = element("canvas", { className: "whole", title: "The whole recording. Press or drag to go there." });
    this.readout = element("span", { className: "readout" });
    this.remark = element("p", { className: "remark", role: "status" });
    this.element = div("stage", this.canvas, this.readout, this.remark);
    const sizing = new ResizeObserver(() => this.redraw());
    sizing.observe(this.canvas);
    signal.addEventListener("abort", () => sizing.disconnect());
  }

  get shown() { return this.looks.has_detections ? this.sounds.items : this.sounds.items.filter((item) => item.kind !== "detection"); }
  get hasScores() { return Boolean(this.sounds.recording.thresholds) && this.looks.has_detections; }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      if (this.canvas.clientWidth && !this.signal.aborted) this.#draw();
    });
  }

  #draw() {
    const { view, sounds, tiles, draft, canvas } = this, [context, theme] = prepared(canvas);
    Object.assign(view, { width: canvas.clientWidth - LEFT, height: canvas.clientHeight - AXIS - (this.hasScores ? TRACE : 0) });
    context.save();
    context.clip(new Path2D(`M${LEFT} 0h${view.width}v${view.height}H${LEFT}z`));
    context.fillStyle = "#060818";
    context.fillRect(LEFT, 0, view.width, view.height);
    tiles.draw(context);
    drawItems(context, view, this.shown.filter((item) => !draft?.of || item.key !== draft.of.key), draft ? null : sounds.selected);
    if (draft) drawItems(context, view, [draft], draft);
    if (this.cursor !== null) drawLine(context, view, this.cursor, "#ffffff70");
    if (this.playhead !== null) drawLine(context, view, this.playhead, "#fff");
    context.restore();
    drawAxes(context, theme, view, sounds.heard);
    if (this.hasScores) this.#drawScores(context, theme);
    drawWhole(this.whole, view, { items: this.shown, heard: sounds.heard });
    // For those who wait for the picture, tests among them.
    Object.assign(canvas.dataset, { ready: tiles.isReady, view: JSON.stringify({ ...view.values, seconds: view.recording.seconds, left: LEFT, width: view.width, height: view.height }) });
    const remark = tiles.problem || (tiles.isSampled ? "This far out, only samples of the sound are drawn. Zoom in to see every call." : "");
    if (this.remark.textContent !== remark) this.remark.textContent = remark;
    this.remark.classList.toggle("failed", Boolean(tiles.problem));
    this.readout.textContent = this.#underPointer();
  }

  #underPointer() {
    const { view, pointer } = this;
    if (!pointer || pointer.x < LEFT || pointer.y > view.height) return "";
    const time = view.time(pointer.x), hertz = view.hertz(pointer.y), level = this.tiles.levelAt(time, hertz);
    const parts = [SoundExcerpt.clock(time, view.span < 5 ? 3 : 2), `${number(hertz, view.high < 500 ? 1 : 0)} Hz`];
    return [...parts, ...(level === null ? [] : [`${Math.max(0, Math.round(level))} dB over the noise`])].join("   ");
  }

  #drawScores(context, theme) {
    const { view } = this, { id, thresholds, detections } = this.sounds.recording;
    const label = [this.sounds.selected?.original, this.label, ...Object.keys(thresholds)].find((each) => Object.hasOwn(thresholds, each));
    drawScores(context, theme, view, this.#trace?.label === label ? this.#trace : null, detections.filter((each) => each.label === label), label, thresholds[label]);
    const asked = { start: view.start, end: view.end, label }, key = JSON.stringify([asked, state.status.model]);
    if (key === this.#traced) return;
    this.#traced = key;
    setTimeout(async () => {
      // Without it, the detections' own scores are drawn.
      const trace = key === this.#traced && (await get(`recordings/${id}/scores`, asked, this.signal).catch(() => null));
      if (key !== this.#traced) return;
      this.#trace = trace && { ...trace, label };
      this.redraw();
    }, TRACE_DELAY_MILLISECONDS);
  }
}
