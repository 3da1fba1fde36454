// Which part of a recording is shown, and how that maps to the canvas.

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
// In pixels: the frequency axis, the time axis and the score trace.
export const LEFT = 52, AXIS = 26, TRACE = 46;
// The band that each kind of picture starts with, and the highest that it can show.
const BANDS = { spectrogram: [Infinity, Infinity], lofar: [1000, 4000], demon: [100, 250] };
const FEWEST_SAMPLES = 256, NARROWEST_SHARE = 1 / 2000;

export class View {
  width = 1;
  height = 1;

  constructor(recording, values, onChange) {
    const given = (name, otherwise) => (Number.isFinite(Number.parseFloat(values[name])) ? Number(values[name]) : otherwise);
    const rate = recording.sample_rate;
    Object.assign(this, { recording, onChange: () => {}, kind: Object.hasOwn(BANDS, values.view) ? values.view : "spectrogram" });
    this.setBand(given("low", 0), given("high", BANDS[this.kind][0]));
    this.setTime(given("start", 0), given("span", (rate > 100_000 ? 1 : clamp(120_000 / rate, 10, 60)) / (innerWidth < 700 ? 2 : 1)));
    if (values.from) this.reveal({ start: given("from", 0), end: given("to", 0) }, true);
    this.onChange = onChange;
  }

  get end() { return this.start + this.span; }
  get top() { return Math.min(this.recording.sample_rate / 2, BANDS[this.kind][1]); }
  // DEMON's axis is a rhythm, on which a call's band has no place.
  get hasBand() { return this.kind !== "demon"; }
  get values() {
    const round = (value) => Number(value.toPrecision(9));
    return { start: round(this.start), span: round(this.span), low: this.low, high: this.high, view: this.kind };
  }

  x(time) { return LEFT + ((time - this.start) / this.span) * this.width; }
  y(hertz) { return ((this.high - hertz) / (this.high - this.low)) * this.height; }
  time(x) { return this.start + ((x - LEFT) / this.width) * this.span; }
  hertz(y) { return this.high - (y / this.height) * (this.high - this.low); }

  // As [left, top, right, bottom].
  frame({ start, end, low, high }) {
    const isBanded = this.hasBand && high;
    return [this.x(start), isBanded ? this.y(high) : 0, this.x(end), isBanded ? this.y(low ?? 0) : this.height];
  }

  setTime(start, span = this.span) {
    const { seconds, sample_rate } = this.recording;
    this.span = clamp(span, FEWEST_SAMPLES / sample_rate, seconds);
    this.start = clamp(start, 0, seconds - this.span);
    this.onChange();
  }

  setBand(low, high) {
    const range = clamp(high - low, this.top * NARROWEST_SHARE, this.top), round = (value) => Math.round(value * 100) / 100;
    this.low = round(clamp(low, 0, this.top - range));
    this.high = round(this.low + range);
    this.onChange();
  }

  setKind(kind) {
    this.kind = kind;
    this.setBand(0, BANDS[kind][0]);
    // Lines need minutes to show.
    if (kind !== "spectrogram" && this.span < 120) this.zoomTime(300 / this.span);
  }

  // The time `at` stays where it is.
  zoomTime(factor, at = this.start + this.span / 2) {
    const span = clamp(this.span * factor, FEWEST_SAMPLES / this.recording.sample_rate, this.recording.seconds);
    this.setTime(at - ((at - this.start) * span) / this.span, span);
  }

  zoomBand(factor, at = this.low ? (this.low + this.high) / 2 : 0) {
    const range = this.high - this.low, own = clamp(range * factor, this.top * NARROWEST_SHARE, this.top) / range;
    this.setBand(at - (at - this.low) * own, at + (this.high - at) * own);
  }

  panBand(hertz) { this.setBand(this.low + hertz, this.high + hertz); }

  reveal({ start, end }, isFitted = false) {
    const span = isFitted && end > start ? clamp(this.span, 3 * (end - start), 30 * (end - start)) : this.span;
    if (isFitted || start < this.start || end > this.end) this.setTime((start + end - span) / 2, span);
  }
}
