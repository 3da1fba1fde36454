import { Card } from "./card.js";
import { Controls } from "./controls.js";
import { counted, element } from "./elements.js";
import { Keys } from "./keys.js";
import { Relabeller } from "./relabel.js";

// A second press this soon and this near is the same one, whatever has scrolled under it meanwhile.
const DOUBLE_MILLISECONDS = 500, DOUBLE_PIXELS = 30;

// Cards to judge by keyboard, mouse or touch. It sets each item's `decision` and `label`, and then calls
// `onVerdict(item, { decision, label, isUndo })`. An empty decision takes a verdict back.
export class Deck {
  items = [];
  // The items that the bar counts, if they are not just those shown.
  tallied = null;
  current = null;
  history = [];
  #cards = new Map();
  #pressed = null;
  #ending = new AbortController();

  constructor(container, { classes = [], onVerdict, keys = {}, hidesScores = false }) {
    const { signal } = this.#ending;
    this.given = classes;
    this.grid = element("div", { className: hidesScores ? "cards blind" : "cards" });
    this.onVerdict = onVerdict;
    this.keys = new Keys(this, keys, signal);
    this.controls = new Controls(this);
    this.relabeller = new Relabeller();
    const { controls } = this;
    this.element = element("div", { className: "deck" }, controls.keys, this.grid, controls.element, controls.help, this.relabeller.element);
    container.append(this.element);
    this.element.addEventListener("click", (event) => this.#dropSecondPress(event), { capture: true });
    this.grid.addEventListener("click", (event) => this.#click(event));
    this.grid.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && this.#mark(this.#itemAt(target)));
    addEventListener("scroll", () => this.#follow(), { signal, capture: true, passive: true });
  }

  close() {
    this.#ending.abort();
    this.element.remove();
  }

  // A class that the reviewer made lasts as long as some card has it.
  get classes() {
    return [...new Set([...this.given, ...(this.tallied ?? [...this.#cards.keys()]).filter((item) => item.decision).map((item) => item.label)])].filter(Boolean);
  }

  get columns() { return getComputedStyle(this.grid).gridTemplateColumns.split(" ").length; }

  card(item) {
    if (!this.#cards.has(item)) {
      item.original ??= item.label;
      item.decision ??= "";
      this.#cards.set(item, new Card(item));
    }
    return this.#cards.get(item);
  }

  // Only cards that come or go are touched, so one that stays in its order plays on.
  show(items, current = items.find((item) => !item.decision) ?? items[0]) {
    const wanted = new Set(items.map((item) => this.card(item).element));
    for (const shown of [...this.grid.children]) if (!wanted.has(shown)) shown.remove();
    let next = this.grid.firstElementChild;
    for (const card of wanted) {
      if (card === next) next = next.nextElementSibling;
      else this.grid.insertBefore(card, next);
    }
    this.items = [...items];
    this.#mark(current);
    this.controls.say(items.length ? "" : "There is no card to show.");
    this.controls.draw();
  }

  // After items were changed from outside.
  redraw() {
    for (const card of this.#cards.values()) card.draw();
    this.controls.draw();
  }

  select(item, { scroll = true, play = this.controls.autoplay.checked } = {}) {
    this.#mark(item);
    if (!item) return;
    this.focus();
    if (scroll) this.card(item).element.scrollIntoView({ block: "nearest" });
    if (play) this.play();
  }

  focus() {
    if (this.current) this.card(this.current).element.focus({ preventScroll: true });
    else document.activeElement?.blur();
  }

  async play({ toggle = false } = {}) {
    const card = this.card(this.current);
    if (!card.player) await card.load();
    if (card.item === this.current) card.player?.[toggle ? "toggle" : "play"]();
  }

  move(steps) {
    const place = this.current ? this.items.indexOf(this.current) : this.items.length;
    if (this.items[place + steps]) this.select(this.items[place + steps]);
    else if (steps > 0 && place >= this.items.length - 1) this.#sayEnd();
  }

  // If it is not, it is brought into sight, and the key that asked does no more.
  isCurrentInSight() {
    if (this.current && this.card(this.current).isInSight()) return true;
    if (this.current) this.select(this.current);
    else this.#sayEnd();
    return false;
  }

  // To reject is to say that what was detected is not there, so a rejection is of the original class.
  decide(decision, label = ["accepted", "unsure"].includes(decision) ? this.current.label : this.current.original) {
    const item = this.current, isRevised = Boolean(item.decision);
    if (decision === "accepted" && !label) return this.relabel();
    this.history.push([item, item.decision, item.label]);
    this.#change(item, { decision, label, isUndo: false });
    if (!decision) return;
    // A first verdict leads on to the next card that has none.
    const next = this.items.slice(this.items.indexOf(item) + 1).find((other) => isRevised || !other.decision);
    this.select(next);
    if (!next) this.#sayEnd();
  }

  relabel(item = this.current) {
    this.relabeller.ask(this.classes, (label) => {
      this.#mark(item);
      this.decide("accepted", label);
    });
  }

  undo() {
    if (!this.history.length) return;
    const [item, decision, label] = this.history.pop();
    this.#change(item, { decision, label, isUndo: true });
    if (!this.items.includes(item)) this.show(this.items.toSpliced(Math.max(0, this.items.indexOf(this.current)), 0, item));
    this.select(item);
  }

  #change(item, verdict) {
    Object.assign(item, { decision: verdict.decision, label: verdict.label });
    this.card(item).draw();
    this.onVerdict(item, verdict);
    this.controls.draw();
  }

  #mark(item) {
    if (this.current) this.card(this.current).element.classList.remove("current");
    this.current = item ?? null;
    if (!item) return;
    this.card(item).element.classList.add("current");
    this.controls.say("");
  }

  #sayEnd() {
    const left = this.items.filter((item) => !item.decision).length;
    this.controls.say(`This is the end of the list. ${left ? `No verdict yet on ${counted(left, "card")}.` : "Every card has a verdict."}`);
  }

  // Scrolling away from the current card hands its place to the first one in sight that has no verdict.
  #follow() {
    if (!this.current || this.card(this.current).isInSight()) return;
    const seen = this.items.find((item) => !item.decision && this.card(item).isInSight());
    if (seen) this.#mark(seen);
  }

  #itemAt(target) { return this.items.find((item) => this.card(item).element.contains(target)); }

  #dropSecondPress(event) {
    const { timeStamp, clientX, clientY, detail, target } = event, last = this.#pressed;
    if (!detail) return; // A button that was pressed by keyboard has no place.
    const isNear = last && Math.hypot(clientX - last.clientX, clientY - last.clientY) < DOUBLE_PIXELS;
    if (isNear && timeStamp - last.timeStamp < DOUBLE_MILLISECONDS) {
      event.stopPropagation();
      this.focus();
    } else this.#pressed = target.closest(".verdicts button, .choices button") && { timeStamp, clientX, clientY };
  }

  #click({ target }) {
    const item = this.#itemAt(target);
    if (!item) return;
    this.select(item, { scroll: false, play: false });
    if (target.matches(".label")) this.relabel();
    else if (target.matches(".verdicts button")) this.decide(target.value);
  }
}
