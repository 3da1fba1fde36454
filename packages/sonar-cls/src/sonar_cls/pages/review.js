import { menu } from "./deck/controls.js";
import { Deck } from "./deck/deck.js";
import { button, counted } from "./deck/elements.js";
import { sorted, stillNeeded } from "./review_orders.js";
import { Verdicts } from "./review_verdicts.js";

const REVIEWER = "sonar-cls reviewer";
const SORTS = { "highest score": "score", "lowest score": "lowest", "most doubtful": "doubt", class: "class", time: "time" };
const SHOWS = { all: "all", "not judged": "", accepted: "accepted", rejected: "rejected", unsure: "unsure" };

const data = JSON.parse(document.querySelector("#data").textContent), { items, queue } = data;
const reviewer = document.querySelector("#reviewer"), unkept = document.querySelector("#unkept");
const verdicts = new Verdicts(data);
const sort = menu("Sort", "sort", SORTS, rearrange), show = menu("Show", "show", SHOWS, rearrange);
const saveButton = Object.assign(button("Save", save), { id: "save" });

const deck = new Deck(document.querySelector("main"), {
  classes: data.classes,
  keys: { s: ["save", save] },
  hidesScores: queue === "sample",
  onVerdict(item, verdict) {
    verdicts.give(item, verdict, reviewer.value.trim());
    if (queue === "best") arrange(item);
    drawSaving();
  },
});

function arrange(current) {
  const wanted = show.control.value;
  const needed = queue === "best" ? stillNeeded(items, data.callsToConfirm) : items;
  const shown = (queue === "all" ? sorted(needed, sort.control.value) : needed).filter((item) => wanted === "all" || item.decision === wanted);
  deck.tallied = needed;
  deck.show(shown, current);
}

function rearrange() {
  arrange();
  scrollTo(0, 0);
  if (deck.current) deck.card(deck.current).element.scrollIntoView({ block: "nearest" });
  verdicts.keep({ sort: sort.control.value });
}

function drawSaving() {
  saveButton.disabled = !verdicts.toSave.length;
  saveButton.classList.toggle("due", !verdicts.isSaved);
  unkept.hidden = verdicts.isKept;
}

let isAsked = false;
function save() {
  if (saveButton.disabled) return;
  if (!reviewer.value.trim() && !isAsked && verdicts.read(REVIEWER) === null) {
    isAsked = true;
    reviewer.value = prompt("What is your name? It is saved with your verdicts.") ?? "";
    reviewer.onchange();
  }
  const count = verdicts.toSave.length, name = verdicts.download(data.savedAs, reviewer.value.trim());
  // In a sample, a card that was passed over counts as unsure.
  const skipped = items.slice(0, items.findLastIndex((item) => item.decision)).filter((item) => !item.decision).length;
  const advice = queue === "sample" && skipped ? `You skipped ${counted(skipped, "card")}, which will count as unsure.` : "";
  drawSaving();
  deck.focus();
  deck.controls.say(`Saved ${counted(count, "verdict")} in your downloads, as ${name}. ${advice} ${data.nextStep}`);
}

reviewer.value = verdicts.read(REVIEWER) ?? "";
reviewer.onchange = () => verdicts.write(REVIEWER, reviewer.value.trim());
reviewer.onkeydown = ({ key }) => {
  if (key === "Enter") deck.focus();
};
// The same page in another tab.
addEventListener("storage", ({ key }) => {
  if (key !== data.key) return;
  verdicts.restore();
  deck.redraw();
  drawSaving();
});
addEventListener("beforeunload", (event) => !verdicts.isSaved && !verdicts.isKept && event.preventDefault());

verdicts.restore();
sort.control.value = verdicts.kept.sort ?? "score";
// A queue keeps its order. Sorting a sample would let the reviewer choose which of it is judged.
deck.controls.options.prepend(...{ all: [sort, show], sample: [show], best: [] }[queue]);
deck.controls.actions.append(saveButton);
arrange();
drawSaving();
deck.select(deck.current, { scroll: deck.current !== deck.items[0], play: false });
