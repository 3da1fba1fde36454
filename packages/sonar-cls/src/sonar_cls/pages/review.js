const one = (selector, within = document) => within.querySelector(selector);
const data = JSON.parse(one("#data").textContent);
const cards = document.querySelectorAll("article");
const items = data.rows.map(([path, start, end, label, decision, score], index) => {
  const judged = data.earlier[index];
  return { path, start, end, score, index, judged, original: label, decision: judged?.[0] ?? decision, label: judged?.[1] ?? label, card: cards[index] };
});
const itemOf = new Map(items.map((item) => [item.card, item]));
const classes = [...data.classes];
const earlier = [];
const VERDICTS = ["accepted", "rejected", "unsure"];
let shown = [], current = null, isSaved = true;

function keep() {
  const decisions = items.map((item) => [item.decision, item.label]);
  try {
    localStorage.setItem(data.key, JSON.stringify({ decisions, classes, isSaved, current: current?.index, sort: one("#sort").value }));
  } catch {
    one("#unkept").hidden = false;
  }
}

function restore() {
  let kept = null;
  try {
    kept = JSON.parse(localStorage.getItem(data.key));
  } catch {
    one("#unkept").hidden = false;
  }
  if (kept) {
    kept.decisions.forEach(([decision, label], index) => (decision || !items[index].judged) && Object.assign(items[index], { decision, label }));
    classes.splice(0, Infinity, ...new Set([...kept.classes, ...data.classes]));
    isSaved = kept.isSaved;
  }
  items.forEach(drawCard);
  drawTotals();
  return kept;
}

function drawCard({ card, label, original, decision }) {
  card.dataset.decision = decision;
  one(".label", card).textContent = label || "no label";
  one("s", card).textContent = label === original ? "" : original;
  for (const button of one(".verdicts", card).children) button.setAttribute("aria-pressed", button.value === decision);
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function drawTotals() {
  const counts = VERDICTS.map((verdict) => items.filter((item) => item.decision === verdict).length);
  const decided = counts[0] + counts[1] + counts[2];
  VERDICTS.forEach((verdict, index) => (one(`#bar .${verdict}`).style.width = `${(100 * counts[index]) / items.length}%`));
  one("#tally").textContent = `${decided} of ${items.length} decided, ${counts[0]} accepted`;
  one("#save").disabled = !decided;
  one("#save").classList.toggle("due", decided > 0 && !isSaved);
  one("#numbered").replaceChildren(...classes.slice(0, 9).map((name, index) => element("span", element("kbd", index + 1), " ", name)));
}

// The score of each class at which a decision could go either way: between those accepted and those rejected so far.
function boundaries() {
  const mean = (some) => some.reduce((sum, item) => sum + item.score, 0) / some.length;
  const scored = items.filter((item) => item.score !== null);
  const areProbabilities = scored.every((item) => item.score >= 0 && item.score <= 1);
  return new Map([...new Set(scored.map((item) => item.original))].map((name) => {
    const own = scored.filter((item) => item.original === name);
    const isRight = (item) => item.decision === "accepted" && item.label === name;
    const right = own.filter(isRight), wrong = own.filter((item) => !isRight(item) && ["accepted", "rejected"].includes(item.decision));
    return [name, right.length && wrong.length ? (mean(right) + mean(wrong)) / 2 : areProbabilities ? 0.5 : mean(own)];
  }));
}

function arrange() {
  const boundary = boundaries();
  const rising = (value) => (a, b) => (a.score === null) - (b.score === null) || value(a) - value(b);
  const highest = rising((item) => -item.score);
  const orders = {
    score: highest,
    lowest: rising((item) => item.score),
    doubt: rising((item) => Math.abs(item.score - (boundary.get(item.original) ?? 0))),
    class: (a, b) => a.label.localeCompare(b.label) || highest(a, b),
    time: () => 0,
  };
  const wanted = one("#show").value;
  shown = items.filter((item) => wanted === "all" || item.decision === wanted).sort(orders[one("#sort").value]);
  one("main").replaceChildren(...shown.map((item) => item.card));
  one("#nothing").hidden = shown.length > 0;
}

function select(item, { scroll = true, play = one("#autoplay").checked } = {}) {
  current?.card.classList.remove("current");
  current = item ?? null;
  if (!current) return;
  current.card.classList.add("current");
  current.card.focus({ preventScroll: true });
  if (scroll) current.card.scrollIntoView({ block: "nearest" });
  if (play) one("sound-excerpt", current.card).play();
}

function move(steps) {
  const next = shown[shown.indexOf(current) + steps];
  if (next) select(next);
}

function change(item, decision, label) {
  Object.assign(item, { decision, label });
  isSaved = false;
  drawCard(item);
  drawTotals();
}

// Only an acceptance can change the class: to reject is to say that what was detected is not there.
function decide(decision, label = decision === "accepted" ? current.label : current.original, advance = true) {
  if (decision === "accepted" && !label) return askForLabel();
  if (label && !classes.includes(label)) classes.push(label);
  earlier.push([current, current.decision, current.label]);
  change(current, decision, label);
  if (advance && decision) move(1);
  keep();
}

function undo() {
  if (!earlier.length) return;
  const [item, decision, label] = earlier.pop();
  change(item, decision, label);
  if (shown.includes(item)) select(item);
  keep();
}

function askForLabel() {
  one("#name").value = "";
  drawChoices();
  one("dialog").showModal();
}

function drawChoices() {
  const typed = one("#name").value.trim().toLowerCase();
  const fitting = classes.filter((name) => name.toLowerCase().includes(typed)).slice(0, 60);
  one("#choices").replaceChildren(...fitting.map((name) => (
    Object.assign(element("button", name), { type: "button", onclick: () => relabel(name) })
  )));
}

function relabel(typed) {
  const name = typed.trim().split(/\s+/).join(" ").normalize();
  one("dialog").close();
  // A slip of the shift key must not make a second class.
  if (name) decide("accepted", classes.includes(name) ? name : classes.find((known) => known.toLowerCase() === name.toLowerCase()) ?? name);
}

// As the product's own tables do it: an apostrophe keeps a spreadsheet from running the text, and reading takes it off.
function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = /^'*(?:[\t\r]|\s*[=+\-@])/.test(value) && !/^[+-]\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function save() {
  const rows = items.filter((item) => item.decision).map((item) => {
    // An earlier verdict that stands keeps the times that it was given on.
    const [decision, label, ...times] = item.judged ?? [];
    const span = decision === item.decision && label === item.label ? times : [item.start, item.end];
    return [item.path, ...span, item.label, item.decision, item.score, item.original].map(cell).join(",");
  });
  if (!rows.length) return;
  const text = ["\ufeffpath,start,end,label,decision,score,original_label", ...rows, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  // The time keeps each saved file from replacing another, and tells training which is the newest.
  const time = new Date().toISOString().replace(/[-:Z]/g, "").replace(/[T.]/g, "-");
  Object.assign(document.createElement("a"), { href, download: `${data.savedAs}-${time}.csv` }).click();
  isSaved = true;
  drawTotals();
  keep();
}

const columns = () => getComputedStyle(one("main")).gridTemplateColumns.split(" ").length;
const KEYS = {
  " ": () => one("sound-excerpt", current.card).toggle(),
  a: () => decide("accepted"),
  r: () => decide("rejected"),
  u: () => decide("unsure"),
  backspace: () => decide(""),
  l: askForLabel,
  z: undo,
  s: save,
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  arrowup: () => move(-columns()),
  arrowdown: () => move(columns()),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || one("dialog").open) return;
  // By its place, where the keyboard has no Latin letters or needs Shift for digits.
  const place = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1];
  const key = (/^[a-z]$/i.test(event.key) ? event.key : place ?? event.key).toLowerCase();
  const isMove = key.startsWith("arrow");
  if (event.target.matches("select") ? isMove || key === " " : key === " " && event.target.matches("button, input")) return;
  const name = /^[1-9]$/.test(key) && classes[key - 1];
  const action = name ? () => decide("accepted", name) : KEYS[key];
  if (!action || !(current || action === save || action === undo)) return;
  event.preventDefault();
  // A key that is held down must not judge sounds that nobody saw.
  if (isMove || !event.repeat) action();
});

one("main").addEventListener("click", ({ target }) => {
  const item = itemOf.get(target.closest("article"));
  if (!item) return;
  select(item, { scroll: false, play: false });
  if (target.matches(".label")) askForLabel();
  else if (target.matches(".verdicts button")) decide(target.value === item.decision ? "" : target.value, undefined, one("#autoplay").checked);
});
for (const menu of [one("#sort"), one("#show")]) {
  menu.onchange = () => {
    arrange();
    scrollTo(0, 0);
    select(shown[0], { scroll: false, play: false });
    keep();
  };
}
one("#rate").onchange = ({ target }) => {
  SoundExcerpt.setRate(Number(target.value));
  select(current, { scroll: false });
};
one("#autoplay").onchange = () => select(current, { scroll: false });
one("#save").onclick = () => {
  save();
  select(current, { scroll: false, play: false });
};
one("#name").oninput = drawChoices;
one("#cancel").onclick = () => one("dialog").close();
one("form").onsubmit = (event) => {
  event.preventDefault();
  relabel(one("#name").value);
};
// The same page in another tab.
addEventListener("storage", ({ key }) => key === data.key && restore());
addEventListener("beforeunload", (event) => !isSaved && !one("#unkept").hidden && event.preventDefault());

const kept = restore();
if (kept) one("#sort").value = kept.sort;
arrange();
select(shown.includes(items[kept?.current]) ? items[kept.current] : shown[0], { scroll: Boolean(kept), play: false });
