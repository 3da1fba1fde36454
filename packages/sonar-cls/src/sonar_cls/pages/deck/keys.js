const TYPED_IN = "select, textarea, [contenteditable], input:not([type=checkbox])";

// The keyboard of a deck. `own` adds a page's keys, as { s: ["save", action] }.
export class Keys {
  #isByKeyboard = false;

  constructor(deck, own, signal) {
    const onCard = (action) => () => deck.isCurrentInSight() && action();
    this.deck = deck;
    this.accept = (label) => onCard(() => deck.decide("accepted", label));
    this.named = {
      " ": ["play", onCard(() => deck.play({ toggle: true }))],
      a: ["accept", this.accept()],
      r: ["reject", onCard(() => deck.decide("rejected"))],
      u: ["unsure", onCard(() => deck.decide("unsure"))],
      l: ["relabel", onCard(() => deck.relabel())],
      z: ["undo", () => deck.undo()],
      backspace: ["clear the verdict", onCard(() => deck.decide(""))],
      ...own,
    };
    addEventListener("keydown", (event) => this.#press(event), { signal });
    addEventListener("pointerdown", () => { this.#isByKeyboard = false; }, { signal });
    // A menu that was typed in keeps the keys, since the next letter is meant for it too.
    addEventListener("change", ({ target }) => !this.#isByKeyboard && target.matches("select") && !target.closest("dialog") && deck.focus(), { signal });
  }

  // Pairs of a key's name and what it does.
  legend() {
    const named = Object.entries(this.named).map(([key, [text]]) => [key === " " ? "Space" : key[0].toUpperCase() + key.slice(1), text]);
    return [...named, ["← →", "move"], ...this.deck.classes.slice(0, 9).map((name, index) => [String(index + 1), name])];
  }

  #press(event) {
    const { deck } = this, { target } = event;
    this.#isByKeyboard = true;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (!deck.grid.offsetParent || document.querySelector("dialog[open]")) return;
    if (target.matches(TYPED_IN)) {
      if (event.key === "Escape") deck.focus();
      return;
    }
    // By its place, where the keyboard has no Latin letters or needs Shift for digits.
    const place = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1];
    const key = (/^[a-z]$/i.test(event.key) ? event.key : (place ?? event.key)).toLowerCase();
    if (key === " " && target.matches("button, input, summary")) return;
    const [steps, rows] = { arrowleft: [-1], arrowright: [1], arrowup: [-1, true], arrowdown: [1, true] }[key] ?? [];
    const label = /^[1-9]$/.test(key) && deck.classes[key - 1];
    const action = steps ? () => deck.move(steps * (rows ? deck.columns : 1)) : label ? this.accept(label) : this.named[key]?.[1];
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not judge sounds that nobody saw.
    if (steps || !event.repeat) action();
  }
}
