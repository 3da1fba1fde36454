// Beyond these odds, one score is no surer than another when verdicts are weighed.
const SUREST_LOG_ODDS = 5;

// How far each of one class's scores is from the one that could go either way. The verdicts move that boundary
// from the detector's own, as in a logistic regression with only an offset, so one odd verdict moves it little.
function distancesFromBoundary(own) {
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const scores = own.map((item) => item.score), middle = mean(scores);
  const spread = Math.sqrt(mean(scores.map((score) => (score - middle) ** 2))) || 1;
  const areProbabilities = scores.every((score) => score >= 0 && score <= 1);
  const logOdds = (score) => (areProbabilities ? Math.log((score + 1e-7) / (1 - score + 1e-7)) : (2 * (score - middle)) / spread);
  const judged = own
    .filter((item) => ["accepted", "rejected"].includes(item.decision))
    .map((item) => [Math.max(-SUREST_LOG_ODDS, Math.min(SUREST_LOG_ODDS, logOdds(item.score))), item.decision === "accepted" && item.label === item.original]);
  let [low, high] = [-20, 20];
  while (high - low > 1e-6) {
    const boundary = (low + high) / 2;
    const surplus = judged.reduce((sum, [odds, isRight]) => sum + 1 / (1 + Math.exp(boundary - odds)) - isRight, 0);
    if (surplus > boundary) low = boundary;
    else high = boundary;
  }
  return own.map((item) => [item, Math.abs(logOdds(item.score) - low)]);
}

// `items` are in order of time.
export function sorted(items, order) {
  const rising = (value) => (a, b) => (a.score === null) - (b.score === null) || value(a) - value(b);
  const highest = rising((item) => -item.score), scored = items.filter((item) => item.score !== null);
  const distance = new Map([...new Set(scored.map((item) => item.original))].flatMap((name) => distancesFromBoundary(scored.filter((item) => item.original === name))));
  const nearest = rising((item) => distance.get(item) ?? 0);
  return items.toSorted({
    score: highest,
    lowest: rising((item) => item.score),
    doubt: (a, b) => Boolean(a.decision) - Boolean(b.decision) || nearest(a, b),
    class: (a, b) => a.label.localeCompare(b.label) || highest(a, b),
    time: () => 0,
  }[order]);
}

// Without the cards that have no verdict and are not needed, since enough calls of their period are accepted.
export function stillNeeded(items, calls) {
  const accepted = new Map();
  for (const { period, decision, label, original, confirmed } of items) {
    accepted.set(period, (accepted.get(period) ?? confirmed) + (decision === "accepted" && label === original));
  }
  return items.filter((item) => item.decision || accepted.get(item.period) < calls);
}
