// The picture of the sound, from tiles that the server draws on demand.
import { request } from "../server.js";
import { LEFT } from "./view.js";

// As in tiles.py.
const COLUMNS = 256, ROWS = 400, NOISE = 24, STEPS_PER_DB = 3;
const KEPT = 150, AT_ONCE = 3;
// The cards' own, quiet to loud.
const COLOURS = [[6, 8, 24], [40, 22, 84], [112, 32, 118], [190, 58, 104], [244, 120, 78], [253, 196, 110], [253, 252, 210]];

// This share of the colours is for quiet sounds, which so look the same in every view. The rest stretch to the loudest.
const QUIET = 0.45;
// So few of the points in view may be louder than the top colour, which moves in steps of so many dB.
const CLIPPED = 0.002, TOP_STEP = 6;

function palette(range, top) {
  const knee = QUIET * range, share = (decibels) => (decibels < knee ? decibels / range : QUIET + ((1 - QUIET) * (decibels - knee)) / (top - knee));
  const bytes = new Uint8ClampedArray(4 * 256).fill(255);
  for (let level = 1; level < 256; level++) {
    const place = Math.min(0.999, Math.max(0, share((level - NOISE) / STEPS_PER_DB + 1))) * (COLOURS.length - 1), below = Math.floor(place);
    bytes.set(COLOURS[below].map((part, index) => part + (COLOURS[below + 1][index] - part) * (place - below)), 4 * level);
  }
  bytes.set([70, 76, 86]); // No signal.
  return new Uint32Array(bytes.buffer);
}

function levelCounts(bytes) {
  const counts = new Uint32Array(256);
  for (const level of bytes) counts[level] += 1;
  return counts;
}

// In dB above the noise.
function loudest(tiles) {
  let level = 255, left = CLIPPED * ROWS * COLUMNS * tiles.length;
  for (; level > NOISE; level -= 1) {
    left -= tiles.reduce((sum, tile) => sum + (tile.counts?.[level] ?? 0), 0);
    if (left < 0) break;
  }
  return TOP_STEP * Math.round((level - NOISE) / STEPS_PER_DB / TOP_STEP);
}

export class Tiles {
  #kept = new Map();
  #wanted = [];
  // The last tiles that filled the view. They stand in, stretched, until the next have come.
  #whole = [];
  #loading = 0;
  #loudest = 0;

  // `looks` has the `range` of the colours in dB, the `sharpness`, and whether the noise `is_even`.
  constructor(view, looks, signal, onChange) {
    Object.assign(this, { view, looks, signal, onChange });
  }

  get problem() { return this.#wanted.find((tile) => tile.problem)?.problem; }
  get isReady() { return this.#wanted.every((tile) => tile.bytes || tile.problem); }
  get isSampled() { return this.#wanted.some((tile) => tile.isSampled && tile.isFinal); }

  retry() {
    for (const tile of this.#kept.values()) tile.problem = "";
  }

  // In dB above the noise.
  levelAt(time, hertz) {
    const tile = this.#wanted.find((each) => each.bytes && each.start <= time && time < each.end);
    if (!tile) return null;
    const { low, high } = tile.asked, row = Math.floor(((high - hertz) / (high - low)) * ROWS);
    const level = tile.bytes[row * COLUMNS + Math.floor(((time - tile.start) / (tile.end - tile.start)) * COLUMNS)];
    return level ? (level - NOISE) / STEPS_PER_DB : null;
  }

  draw(context) {
    const { view } = this, level = Math.round(Math.log2(view.span / view.width)), seconds = COLUMNS * 2 ** level;
    const first = Math.floor(view.start / seconds), last = Math.ceil(view.end / seconds - 1e-9) - 1;
    this.#wanted = Array.from({ length: last - first + 1 }, (_, offset) => this.#tile(level, first + offset));
    if (this.isReady) [this.#whole, this.#loudest] = [this.#wanted, loudest(this.#wanted)];
    for (const tile of new Set([...this.#whole.filter((each) => each.asked.kind === view.kind), ...this.#wanted])) {
      if (!tile.bytes) continue;
      const [left, right] = [tile.start, tile.end].map((time) => Math.round(view.x(time))), top = view.y(tile.asked.high);
      if (right > LEFT && left < LEFT + view.width) context.drawImage(this.#coloured(tile), left, top, right - left, view.y(tile.asked.low) - top);
    }
    const beside = [last + 1, first - 1].filter((index) => index >= 0 && index * seconds < view.recording.seconds);
    // What is in sight comes first, then its detail, then what is a scroll away.
    const missing = this.#wanted.filter((tile) => !tile.bytes && !tile.problem);
    const next = missing.length ? missing : [...this.#wanted, ...beside.map((index) => this.#tile(level, index)).filter((tile) => !tile.bytes)];
    for (const tile of next) if (this.#loading < (missing.length ? AT_ONCE : 1) && !tile.isLoading && !tile.isFinal && !tile.problem) this.#load(tile);
  }

  #tile(level, index) {
    const { low, high, kind } = this.view, { sharpness, is_even } = this.looks, asked = { level, index, low, high, kind, sharpness, is_even };
    const key = JSON.stringify(asked), seconds = COLUMNS * 2 ** level, tile = this.#kept.get(key) ?? { asked, start: index * seconds, end: (index + 1) * seconds };
    this.#kept.delete(key);
    this.#kept.set(key, tile);
    if (this.#kept.size > KEPT) this.#kept.delete(this.#kept.keys().next().value);
    return tile;
  }

  async #load(tile) {
    const is_quick = !tile.bytes;
    this.#loading += 1;
    tile.isLoading = true;
    try {
      const response = await request(`recordings/${this.view.recording.id}/tile`, { ...tile.asked, is_quick }, { signal: this.signal });
      const bytes = new Uint8Array(await response.arrayBuffer()), isSampled = response.headers.has("X-Sampled");
      Object.assign(tile, { bytes, counts: levelCounts(bytes), isSampled, isFinal: !(is_quick && isSampled), range: null });
    } catch (error) {
      tile.problem = error.message;
    }
    this.#loading -= 1;
    tile.isLoading = false;
    this.onChange();
  }

  #coloured(tile) {
    const range = this.looks.range * (this.view.kind === "spectrogram" ? 1 : 0.75), top = Math.max(range, this.#loudest);
    if (tile.range === range && tile.top === top) return tile.canvas;
    const colours = palette(range, top), image = new ImageData(COLUMNS, ROWS), pixels = new Uint32Array(image.data.buffer);
    for (let index = 0; index < pixels.length; index++) pixels[index] = colours[tile.bytes[index]];
    Object.assign(tile, { range, top, canvas: tile.canvas ?? new OffscreenCanvas(COLUMNS, ROWS) });
    tile.canvas.getContext("2d").putImageData(image, 0, 0);
    return tile.canvas;
  }
}
