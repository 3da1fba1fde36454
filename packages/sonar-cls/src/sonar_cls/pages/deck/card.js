import { element } from "./elements.js";
import { SoundExcerpt } from "./player.js";

export const VERDICTS = { accepted: "Accept", rejected: "Reject", unsure: "Unsure" };

function scoreText(score) {
  if (score === null || score === undefined) return "";
  return score >= 0.9995 && score <= 1 ? "score above 0.999" : `score ${score.toFixed(3)}`;
}

// Shows an item: { label, original, decision, score, rank, name, moment, clock, note, link, excerpt }.
// `excerpt` is what SoundExcerpt.of takes, with a ship's `lines` (a picture's URL), or a function that promises that.
export class Card {
  static #waiting = new WeakMap();
  static #nearing = new IntersectionObserver(
    (entries) => entries.filter((entry) => entry.isIntersecting).map(({ target }) => Card.#waiting.get(target).load()),
    { rootMargin: "600px" },
  );

  #loading = null;

  constructor(item) {
    this.item = item;
    this.label = element("button", { className: "label", title: "Accept as another class" });
    this.original = element("s", { className: "muted" });
    this.sound = element("div", { className: "sound" });
    this.saving = element("span", { className: "saving" });
    this.buttons = Object.entries(VERDICTS).map(([value, text]) => element("button", { value }, text));
    const score = element("span", { className: "score" }, scoreText(item.score), element("small", { className: "muted" }, item.rank ?? ""));
    const link = item.link ? [element("a", { href: item.link.href }, item.link.text)] : [];
    const place = [item.name, item.moment].filter(Boolean).join(" at ");
    this.element = element(
      "article",
      { className: "card", tabIndex: -1 },
      element("div", { className: "line" }, this.label, this.original, score),
      this.sound,
      element("div", { className: "line where" }, element("span", { className: "clock" }, item.clock ?? ""), this.saving, ...link),
      element("div", { className: "muted where place", title: place }, place),
      element("p", { className: "note", hidden: !item.note }, item.note ?? ""),
      element("div", { className: "verdicts" }, ...this.buttons),
    );
    this.draw();
    if (typeof item.excerpt === "function") {
      Card.#waiting.set(this.element, this);
      Card.#nearing.observe(this.element);
    } else this.#fill(item.excerpt);
  }

  get player() { return this.sound.querySelector("sound-excerpt"); }

  #fill(excerpt) {
    const lines = excerpt.lines ? [element("img", { className: "lines", src: excerpt.lines, alt: "LOFAR and DEMON" })] : [];
    this.sound.replaceChildren(SoundExcerpt.of(excerpt), ...lines);
  }

  // After a failure, the next call tries again.
  async load() {
    if (this.player) return;
    this.#loading ??= this.item.excerpt().then(
      (excerpt) => this.#fill(excerpt),
      (error) => {
        this.#loading = null;
        this.sound.replaceChildren(element("p", { className: "warning" }, `Cannot be shown: ${error.message}`));
      },
    );
    await this.#loading;
  }

  draw() {
    const { label, original, decision } = this.item;
    this.element.dataset.decision = decision;
    this.label.textContent = label || "no label";
    this.original.textContent = label === original ? "" : original;
    for (const each of this.buttons) each.setAttribute("aria-pressed", each.value === decision);
  }

  showSaving(state) { this.saving.textContent = this.saving.dataset.state = state; }

  // Its middle is on the screen, and under no bar.
  isInSight() {
    const { left, top, width, height } = this.element.getBoundingClientRect(), middle = top + height / 2;
    return middle > 0 && middle < innerHeight && this.element.contains(document.elementFromPoint(left + width / 2, middle));
  }
}
