// Plays a stretch of any length, in one band, a piece at a time. The server picks a speed at which that band is audible.
import { notify } from "../parts.js";
import { get } from "../server.js";
import { clamp } from "./view.js";

// Each is the rate at which to play a piece that already runs at some speed.
export const SPEEDS = { audible: () => 1, slower: () => 0.5, faster: () => 2, "as recorded": (speed) => clamp(1 / speed, 1 / 16, 16) };

export class Playing {
  // While it plays: how many times as fast as life.
  speed = null;
  #turn = null;

  constructor(stage, onChange) {
    Object.assign(this, { stage, onChange });
    stage.signal.addEventListener("abort", () => this.stop());
  }

  get isOn() { return this.#turn !== null; }

  // The selected sound in its own band; or else what is in view, and on to the end.
  toggle() {
    const { view, sounds, cursor } = this.stage, item = sounds.selected, band = view.hasBand ? { low: view.low, high: view.high } : {};
    if (this.isOn) {
      this.stage.cursor = item ? null : this.stage.playhead;
      return this.stop();
    }
    if (!item || item.end < view.start || item.start > view.end) return this.#play(cursor > view.start && cursor < view.end ? cursor : view.start, view.recording.seconds, band);
    const margin = (item.end - item.start) / 4 || 0.5;
    return this.#play(Math.max(0, item.start - margin), item.end + margin, item.high ? { low: item.low, high: item.high } : band);
  }

  stop() {
    this.#turn?.audio?.pause();
    this.#turn = this.speed = this.stage.playhead = null;
    this.onChange();
  }

  async #play(from, end, band) {
    const { view, signal } = this.stage, turn = {}, last = Math.min(end, view.recording.seconds) - 0.01;
    const ask = (start) => get(`recordings/${view.recording.id}/sound`, { start, end, ...band }, signal).catch((error) => ({ error }));
    this.#turn = turn;
    this.onChange();
    for (let next = ask(from); next; ) {
      const piece = await next;
      if (this.#turn !== turn) return;
      next = piece.end < last ? ask(piece.end) : null;
      const error = piece.error ?? (await this.#sound(piece, turn).catch((failure) => failure));
      if (this.#turn !== turn) return;
      if (!error) continue;
      notify(`This cannot be played. ${error.message}`);
      break;
    }
    this.stop();
  }

  async #sound({ start, speed, audio: source }, turn) {
    const { stage } = this, { view } = stage, audio = Object.assign(new Audio(source), { preservesPitch: false });
    const follow = () => {
      if (this.#turn?.audio !== audio) return;
      const rate = SPEEDS[stage.looks.speed](speed), before = stage.playhead;
      if (audio.playbackRate !== rate) audio.playbackRate = rate;
      stage.playhead = start + audio.currentTime * speed;
      // It turns the page, unless the user has scrolled away or is drawing.
      if (before !== null && before <= view.end && stage.playhead > view.end && !stage.draft) view.setTime(view.end);
      if (this.speed !== speed * rate) {
        this.speed = speed * rate;
        this.onChange();
      }
      stage.redraw();
      requestAnimationFrame(follow);
    };
    turn.audio = audio;
    follow();
    await audio.play();
    await new Promise((resolve, reject) => Object.assign(audio, { onpause: resolve, onerror: () => reject(new Error(audio.error.message)) }));
  }
}
