// Pieces that every screen is made of. Users' text only ever becomes text.
import { button, element } from "./deck/elements.js";
import { query } from "./server.js";

export { button, counted, element } from "./deck/elements.js";

export const address = (screen, values = {}) => `#/${screen}?${query(values)}`.replace(/\?$/, "");
export const link = (text, screen, values, className = "") => element("a", { href: address(screen, values), className }, text);
export const div = (className, ...children) => element("div", { className }, ...children.filter(Boolean));
export const muted = (...children) => element("p", { className: "muted" }, ...children);
export const setText = (node, text) => node.textContent === text || node.replaceChildren(text);
export const warning = (text) => element("p", { className: "warning" }, text);
// Made once, since a calendar spells thousands of numbers.
const FORMATS = [0, 1, 2, 3].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));
export const number = (value, digits = 0) => FORMATS[digits].format(value);
export const recorderName = (name) => name || "Unnamed recorder";

// Opens the Listen screen on a sound.
export const soundLink = (text, { recording, start, end }) => link(text, "listen", { id: recording, from: start.toFixed(3), to: end.toFixed(3) });

export function duration(seconds) {
  if (seconds < 60) return `${number(seconds, seconds < 1 ? 3 : seconds < 10 ? 2 : 0)} s`;
  return seconds < 3600 ? `${number(seconds / 60, 1)} min` : `${number(seconds / 3600, 1)} h`;
}

// A message in the header, which stays until it is dismissed or replaced.
export function notify(...children) {
  const notice = document.getElementById("notice");
  notice.hidden = !children.length;
  notice.replaceChildren(element("span", {}, ...children), button("Dismiss", () => notify()));
}

// A button whose failure is said, and that cannot be pressed twice at once.
export function action(text, act, className = "") {
  let isActing = false;
  return button(text, async () => {
    if (isActing) return;
    isActing = true;
    await Promise.resolve().then(act).catch((error) => notify(error.message));
    isActing = false;
  }, className);
}

// `options` are pairs of a value and its text.
export function choice(title, options, value, onChoice) {
  const select = element("select", { onchange: () => onChoice(select.value) }, ...options.map(([own, text]) => element("option", { value: own }, text)));
  select.value = value;
  return element("label", {}, title, select);
}

// The first `left` columns are words, and the rest are figures.
export function table(columns, rows, left = 1) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell, index) => element(tag, { className: index < left ? "" : "figure" }, cell ?? "")));
  const whole = element("table", {}, element("thead", {}, line("th", columns)), element("tbody", {}, ...rows.map((row) => line("td", row))));
  return element("div", { className: "scroll", tabIndex: 0 }, whole);
}

// `linkTo(text, page)` makes the link to a page, counted from 0.
export function pager(page, pages, linkTo, words = ["Previous", "Next"]) {
  if (pages < 2) return "";
  return div("row", page > 0 && linkTo(words[0], page - 1), muted(`Page ${page + 1} of ${number(pages)}`), page + 1 < pages && linkTo(words[1], page + 1));
}

// What a screen shows while it has nothing else.
export const empty = (title, text, ...actions) => div("card empty", element("h2", {}, title), muted(text), div("row", ...actions));
