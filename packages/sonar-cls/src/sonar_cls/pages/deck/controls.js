import { VERDICTS } from "./card.js";
import { button, element } from "./elements.js";
import { SoundExcerpt } from "./player.js";

const SPEEDS = { slowest: 0.25, slower: 0.5, auto: 1, faster: 2, fastest: 4 };
const HELP = [
  "Listen to a card, and give your verdict. Accept it if the sound is of that class, and reject it if it is not.",
  "Press the class's name to accept the sound as another class. Press the spectrogram to play from there.",
  "Undo takes back your last verdict. The keys act on the card with the blue outline.",
];

// `options` maps each text to its value.
export function menu(title, id, options, onchange) {
  const choices = Object.entries(options).map(([text, value]) => element("option", { value }, text));
  return element("label", {}, title, element("select", { id, onchange }, ...choices));
}

// The bar that stays at the foot of the screen, the list of keys, and the help.
export class Controls {
  constructor(deck) {
    this.deck = deck;
    const speed = menu("Speed", "rate", SPEEDS, ({ target }) => SoundExcerpt.setRate(Number(target.value)));
    speed.control.value = SoundExcerpt.rate;
    this.autoplay = element("input", { type: "checkbox", id: "autoplay", onchange: () => deck.select(deck.current, { scroll: false }) });
    this.options = element("div", { className: "options" }, speed, element("label", {}, this.autoplay, "Autoplay"));
    const more = button("Options", () => more.setAttribute("aria-expanded", this.element.classList.toggle("open")), "more");
    this.undo = button("Undo", () => deck.undo());
    this.actions = element("div", { className: "actions" }, more, button("Help", () => this.help.showModal()), this.undo);
    this.tally = element("span", { className: "tally" });
    this.shares = Object.keys(VERDICTS).map((className) => element("i", { className }));
    this.message = element("p", { className: "message", role: "status" });
    const shares = element("div", { className: "shares" }, ...this.shares);
    this.element = element("footer", { className: "controls" }, shares, this.message, this.options, this.tally, this.actions);
    this.keys = element("p", { className: "keys muted" });
    this.allKeys = element("p", { className: "keys muted" });
    this.help = element(
      "dialog",
      { className: "card help", ariaLabel: "Help" },
      element("h2", {}, "How to review"),
      ...HELP.map((text) => element("p", {}, text)),
      this.allKeys,
      button("Close", () => this.help.close()),
    );
  }

  say(text) { this.message.textContent = text; }

  draw() {
    const { deck } = this, items = deck.tallied ?? deck.items;
    const counts = Object.keys(VERDICTS).map((verdict) => items.filter((item) => item.decision === verdict).length);
    for (const [index, count] of counts.entries()) this.shares[index].style.width = `${(100 * count) / (items.length || 1)}%`;
    this.tally.textContent = `${counts[0] + counts[1] + counts[2]} of ${items.length} judged, ${counts[0]} accepted`;
    this.undo.disabled = !deck.history.length;
    const legend = (keys) => keys.map(([name, text]) => element("span", {}, element("kbd", {}, name), " ", text));
    const keys = deck.keys.legend();
    this.keys.replaceChildren(...legend(keys.filter(([name]) => name !== "Backspace")));
    this.allKeys.replaceChildren(...legend(keys));
  }
}
