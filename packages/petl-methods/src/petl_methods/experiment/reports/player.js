// A spectrogram with axes that plays. A click on the picture plays from there; one excerpt sounds at a time.
export class SoundExcerpt extends HTMLElement {
  static sounding = null;
  // On top of each excerpt's own speed. Pitch moves with it, as on a tape.
  static rate = 1;

  // `view` is [start, end, low Hz, high Hz], as is each of `boxes`. `picture` and `audio` are URLs.
  static of({ view, speed, boxes = [], picture, audio }) {
    const made = new SoundExcerpt();
    Object.assign(made.dataset, { view: JSON.stringify(view), speed, boxes: JSON.stringify(boxes), picture, audio });
    return made;
  }

  static setRate(rate) {
    SoundExcerpt.rate = rate;
    for (const excerpt of document.querySelectorAll("sound-excerpt")) excerpt.showSpeed();
  }

  // Round values, about `count` of them, that leave the end of the axis to its unit.
  static ticks(low, high, count, steps, until = 0.88) {
    const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
    const step = steps?.find((one) => one >= rough) ?? power * [1, 2, 5, 10].find((one) => one * power >= rough);
    const values = [];
    for (let index = Math.ceil(low / step - 1e-9); index * step < low + until * (high - low); index++) values.push(index * step);
    return [values, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))];
  }

  static clock(seconds, digits) {
    const scale = 10 ** digits, rounded = Math.round(seconds * scale), whole = Math.floor(rounded / scale);
    const two = (value) => String(value).padStart(2, "0");
    const minutes = whole < 3600 ? Math.floor(whole / 60) : `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}`;
    return `${minutes}:${two(whole % 60)}${digits ? `.${String(rounded % scale).padStart(digits, "0")}` : ""}`;
  }

  connectedCallback() {
    if (this.plot) return;
    const [start, end, low, high] = JSON.parse(this.dataset.view);
    const share = (value, from, to) => 100 * Math.min(1, Math.max(0, (value - from) / (to - from)));
    const add = (tag, className, style = {}, text = "") => {
      const element = Object.assign(document.createElement(tag), { className, textContent: text });
      for (const [side, percent] of Object.entries(style)) element.style[side] = `${percent}%`;
      return (this.plot ?? this).appendChild(element);
    };
    this.seconds = (end - start) / this.dataset.speed;
    this.plot = add("div", "plot");
    Object.assign(add("img", ""), {
      src: this.dataset.picture,
      alt: `Spectrogram from ${start.toFixed(1)} to ${end.toFixed(1)} s and ${Math.round(low)} to ${Math.round(high)} Hz`,
    });
    const long = end >= 100;
    const [times, digits] = SoundExcerpt.ticks(start, end, long ? 5 : 7, long && end - start > 50 ? [15, 30, 60, 120, 300, 600] : null, long ? 0.95 : 0.92);
    for (const time of times) add("span", "time", { left: share(time, start, end) }, long ? SoundExcerpt.clock(time, digits) : time.toFixed(digits));
    add("span", "time unit", {}, long ? "" : "s");
    const scale = high > 2500 ? 1000 : 1;
    const [frequencies, places] = SoundExcerpt.ticks(low / scale, high / scale, 6);
    for (const value of frequencies) add("span", "frequency", { bottom: share(value * scale, low, high) }, value.toFixed(places));
    add("span", "frequency unit", {}, scale > 1 ? "kHz" : "Hz");
    for (const [from, to, bottom, top] of JSON.parse(this.dataset.boxes)) {
      add("div", "box", {
        left: share(from, start, end), right: 100 - share(to, start, end),
        bottom: share(bottom ?? low, low, high), top: 100 - share(top ?? high, low, high),
      });
    }
    this.playhead = add("div", "playhead");
    this.button = add("button", "");
    this.showSpeed();
    this.plot.addEventListener("click", (event) => {
      const { left, width } = this.plot.getBoundingClientRect();
      if (event.target === this.button) this.toggle();
      else this.play((event.clientX - left) / width);
    });
  }

  disconnectedCallback() { this.stop(); }

  showSpeed() {
    const speed = this.dataset.speed * SoundExcerpt.rate;
    this.button.textContent = speed > 1 ? `${speed}× faster` : speed < 1 ? `${1 / speed}× slower` : "";
    this.button.setAttribute("aria-label", `Play or stop ${this.button.textContent}`.trim());
    if (this.audio) this.audio.playbackRate = SoundExcerpt.rate;
  }

  toggle() {
    if (this.hasAttribute("playing")) this.stop();
    else this.play();
  }

  play(share = 0) {
    SoundExcerpt.sounding?.stop();
    SoundExcerpt.sounding = this;
    // Made for each playing, since browsers allow a page only so many players.
    const audio = new Audio(this.dataset.audio);
    this.audio = audio;
    Object.assign(audio, { preservesPitch: false, playbackRate: SoundExcerpt.rate, currentTime: share * this.seconds });
    audio.onended = () => this.audio === audio && this.stop();
    this.toggleAttribute("playing", true);
    audio.play().catch((error) => {
      if (this.audio !== audio) return;
      this.stop();
      this.button.textContent = `cannot play (${error.name})`;
    });
    const follow = () => {
      if (this.audio !== audio) return;
      this.playhead.style.left = `${Math.min(100, (100 * audio.currentTime) / this.seconds)}%`;
      requestAnimationFrame(follow);
    };
    follow();
  }

  stop() {
    this.audio?.pause();
    this.audio = null;
    this.removeAttribute("playing");
  }
}
customElements.define("sound-excerpt", SoundExcerpt);
