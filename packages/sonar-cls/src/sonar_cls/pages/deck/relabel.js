import { button, element } from "./elements.js";

const MOST_CHOICES = 60;

// Asks for a class. Enter takes the best match; a new class is made by its own button, unless it is the first.
export class Relabeller {
  #classes = [];
  #onChoice = null;

  constructor() {
    this.name = element("input", { placeholder: "Type to find a class, or to make one", ariaLabel: "Class", autocomplete: "off", autocapitalize: "off" });
    this.choices = element("div", { className: "choices" });
    this.element = element(
      "dialog",
      { className: "card relabel", ariaLabel: "Accept as which class?" },
      element("h2", {}, "Accept as which class?"),
      this.name,
      this.choices,
      button("Cancel", () => this.element.close()),
    );
    this.name.oninput = () => this.#draw();
    this.element.onkeydown = (event) => this.#press(event);
  }

  ask(classes, onChoice) {
    this.#classes = classes;
    this.#onChoice = onChoice;
    this.name.value = "";
    this.#draw();
    this.element.showModal();
  }

  #draw() {
    const typed = this.name.value.trim().split(/\s+/).join(" ").normalize(), small = typed.toLowerCase();
    const fit = (name) => [name === typed, name.toLowerCase() === small, name.toLowerCase().startsWith(small), name.toLowerCase().includes(small)].indexOf(true);
    const fitting = this.#classes.filter((name) => fit(name) >= 0).sort((a, b) => fit(a) - fit(b)).slice(0, MOST_CHOICES);
    const choice = (text, name, className) => button(text, () => {
      this.element.close();
      this.#onChoice(name);
    }, className);
    this.choices.replaceChildren(...fitting.map((name, index) => choice(name, name, typed && !index ? "match" : "")));
    // A slip of the shift key must not make a second class.
    if (typed && !fitting.some((name) => fit(name) < 2)) this.choices.append(choice(`Make a new class “${typed}”`, typed, "new"));
  }

  #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], stops = [this.name, ...this.choices.children];
    const isEntered = event.key === "Enter" && !event.isComposing && (event.target === this.name || event.repeat);
    if (step || isEntered) event.preventDefault();
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (isEntered && !event.repeat) {
      this.choices.querySelector(".new")?.focus();
      this.choices.querySelector(this.#classes.length ? ".match" : ".new")?.click();
    }
  }
}
