// A queue of cards to judge.
import { Deck } from "./deck/deck.js";
import { allSaved, noteRow, reviewer, save, verdictOn } from "./outbox.js";
import { action, address, choice, div, element, empty, link, muted, soundLink } from "./parts.js";
import { announce, get, isWorking, post, startWork, state } from "./server.js";
import { learnButton, total } from "./steps.js";

// Each one's name, and what it is for.
const QUEUES = {
  like: ["Like your calls", "These sound most like the calls that you marked. Judge a page or two, and then press Learn."],
  doubtful: ["Doubtful", "The model is least sure of these, so your verdicts on them teach it most. Judge a page or two, and then press Learn."],
  daily: ["Best of each day", "This is the best detection of each recorder's day on which no call is confirmed yet. One accepted call confirms presence."],
  sample: ["Random sample", "Your verdicts on these give the count its interval. Judge them in order and skip none; you can stop at any time. A new model needs a new sample."],
  judged: ["Your verdicts", "These are your latest verdicts, for a second look."],
};

async function findLike(values) {
  await allSaved();
  await startWork("like", { label: values.label, like: values.like });
}

// Why a queue cannot be judged yet, if it cannot.
function obstacle(queue, answer, values) {
  if (queue === "judged" || (queue !== "like" && state.status.model)) return null;
  if (!total("accepted")) return empty("No calls are marked yet", "Drag a box around a few calls, and the workbench will find more like them.", link("Start listening", "listen", {}, "button primary"));
  if (queue !== "like") return empty("There is no model yet", "This queue holds a model's detections. Press Learn to make one from your marks.", learnButton());
  if (answer.is_searched) return null;
  if (isWorking()) return empty("Working", "The first search listens to every recording, and later ones are much quicker. You can use the other screens meanwhile.");
  return empty("Find more like your calls", "The workbench looks through every recording for sounds like those that you marked.", action("Find more like them", () => findLike(values), "primary"));
}

function itemOf(card, signal) {
  const { recording, start, end, low, high } = card;
  if (card.key) noteRow(card);
  return { ...card, link: { href: soundLink("", card).hash, text: "Open in Listen" }, excerpt: () => get(`recordings/${recording}/excerpt`, { start, end, low, high }, signal) };
}

export async function showReview(section, asked, signal) {
  const { model, classes, work } = state.status, queue = Object.hasOwn(QUEUES, asked.queue) ? asked.queue : model ? "doubtful" : "like";
  const values = { ...asked, queue, reviewer: reviewer() }, load = () => get("queue", values, signal);
  await allSaved().catch(() => {});
  const answer = await load();
  // To come here is to ask for the search, unless the last one failed or was stopped.
  const isWanted = queue === "like" && !answer.is_searched && total("accepted") && !isWorking();
  if (isWanted && !(work.job === "like" && work.outcome !== "done")) await findLike(values);
  else if (total("accepted")) post("work/warm").catch(() => {});

  const tabs = Object.entries(QUEUES).map(([own, [name]]) => Object.assign(link(name, "review", { queue: own, label: values.label }), { ariaCurrent: own === queue ? "page" : null }));
  const labels = [["", "All classes"], ...classes.map(({ label }) => [label, label])];
  const filter = classes.length > 1 && choice("Show", labels, values.label ?? "", (label) => { location.hash = address("review", { queue, label }); });
  section.append(div("row heading", element("nav", { className: "tabs", ariaLabel: "Queues" }, ...tabs), filter));
  const blocked = obstacle(queue, answer, values), wasWorking = isWorking();
  if (blocked) {
    state.addEventListener("status", () => isWorking() !== wasWorking && announce("again"), { signal });
    state.addEventListener("done", () => announce("again"), { signal });
    return section.append(blocked);
  }
  const onward = () => (["sample", "daily"].includes(queue) ? link("See the count", "counts", {}, "button primary") : learnButton());
  const again = queue === "like" && action(`Search again with ${values.like ? "this call" : "all your calls"}`, () => findLike(values));
  state.addEventListener("done", ({ detail }) => detail.job === queue && announce("again"), { signal });
  section.append(div("row heading", muted(values.like ? "These sound most like the one call that you chose." : QUEUES[queue][1]), again));
  if (!answer.cards.length) return section.append(empty("Nothing is left in this queue", queue === "judged" ? "You have given no verdict yet." : "Everything in it has a verdict.", onward()));

  const deck = new Deck(section, {
    classes: classes.map(({ label }) => label),
    onVerdict: (item, { decision, label }) => save(verdictOn(item, decision, label), (how) => deck.card(item).showSaving(how)),
    keys: queue === "judged" ? {} : { m: ["more cards", () => more.click()] },
  });
  const more = action("More", async () => {
    await allSaved();
    const id = ({ recording, start, original }) => `${recording} ${start} ${original}`, shown = new Set(deck.items.map(id));
    const open = deck.items.filter((item) => !item.decision).length;
    const fresh = (await get("queue", { ...values, more: Math.min(open, 1000) }, signal)).cards.filter((card) => !shown.has(id(card)));
    deck.show([...deck.items, ...fresh.map((card) => itemOf(card, signal))]);
    if (fresh.length) deck.select(deck.current);
    else deck.controls.say("Nothing more is in this queue.");
  });
  if (queue !== "judged") deck.controls.actions.append(more);
  deck.controls.actions.append(onward());
  deck.show(answer.cards.map((card) => itemOf(card, signal)));
  signal.addEventListener("abort", () => deck.close());
  return () => deck.focus();
}
