"""How often `count`'s 95% intervals hold the truth, and how wide they are, in synthetic surveys.

Three sites have 3,000, 0 and 300 true calls among 3,500, 2,000 and 800 detections. The second's false alarms score
higher. Calls and false alarms fall unevenly on the days, and independently, so precision differs by day. Widths are
given as a share of those from a simple random sample of the same size, with Jeffreys' prior.
"""

import argparse
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from scipy import special
from sonar_cls.results.counts.counts import counts_of
from sonar_cls.results.counts.detections import Detections, Recording
from sonar_cls.results.counts.sampling import sample_order
from sonar_cls.results.counts.tallies import WHOLE
from sonar_cls.results.counts.verdicts import ACCEPTED, REJECTED, UNJUDGED, UNSURE, Judged


@dataclass(frozen=True)
class Case:
    """`apart` is how far true calls score above false alarms, in deviations. The shares are of detections or cards."""

    sites: tuple = ((3000, 3500), (0, 2000), (300, 800))
    days: int = 5
    verdicts: int = 300
    apart: float = 2.2
    top: int = 50
    best_of_each_day: int = 0
    doubtful: int = 0
    skipped: float = 0.0
    unsure: float = 0.0
    shift: float = 0.0
    has_confuser: bool = False
    has_scores: bool = True
    grows: bool = False
    is_cut: bool = False


CASES = {
    "also the top 50 scores of each site": Case(),
    "the sample alone": Case(top=0),
    "also the top 1,000 of each site": Case(top=1000),
    "also each day's best 5, and 300 doubtful": Case(best_of_each_day=5, doubtful=300),
    "a tenth of the false alarms skipped": Case(skipped=0.1),
    "every false alarm skipped": Case(skipped=1),
    "a tenth of the calls marked unsure": Case(unsure=0.1),
    "one day's false alarms score highest": Case(has_confuser=True),
    "scores that say little": Case(apart=1.0),
    "scores that say much": Case(apart=4.0),
    "no scores": Case(has_scores=False, top=0),
    "a low threshold": Case(sites=((300, 3500), (0, 2000), (100, 800)), apart=3.5, shift=-3.5, top=0),
    "1,500 verdicts": Case(verdicts=1500),
    "40 verdicts": Case(verdicts=40),
    "200 days": Case(days=200),
    "60 small sites": Case(sites=((60, 100), (5, 100)) * 30, days=2, verdicts=150, top=1),
    "rare calls": Case(sites=((20, 3500), (0, 2000), (5, 800)), apart=0.5),
    "days added after the review": Case(grows=True),
    "threshold raised after the review": Case(is_cut=True),
}


def survey(case, rng):
    """Its detections, and whether each is true."""
    parts = []
    for site, (calls, size) in enumerate(case.sites):
        weights = np.exp(0.7 * rng.normal(size=(2, case.days)))
        day = np.r_[
            *(rng.choice(case.days, n, p=w / w.sum()) for n, w in zip((calls, size - calls), weights, strict=True))
        ]
        is_true = np.arange(size) < calls
        false = 4.0 * (day == 0) * case.has_confuser + 1.5 * (calls == 0)
        logits = np.where(is_true, case.apart, false) + rng.normal(size=size) + case.shift
        parts.append((site * case.days + day, special.expit(logits), is_true))
    recording, score, is_true = map(np.concatenate, zip(*parts, strict=True))
    recordings = [
        Recording(f"{site}_{day}.wav", f"{site:02}", datetime(2024, 6, 1) + timedelta(day))
        for site in range(len(case.sites))
        for day in range(case.days)
    ]
    start, score = rng.uniform(0, 86_000, len(score)), score if case.has_scores else score * np.nan
    return Detections(recordings, ["call"], recording, start, start + 1, np.zeros(len(start), int), score), is_true


def only(detections, kept):
    names = ("recording", "start", "end", "label", "score")
    return replace(detections, **{name: getattr(detections, name)[kept] for name in names})


def reviewed(case, d, is_true, rng):
    """Each detection's status."""
    is_judged = np.zeros(len(d), bool)
    old = np.flatnonzero(d.recording % case.days < case.days - 2 * case.grows)
    is_judged[old[sample_order(only(d, old) if case.grows else d, case.verdicts)]] = True
    is_judged &= is_true | (rng.random(len(d)) >= case.skipped)
    ranked = np.argsort(-d.score)
    for groups, size in ((d.recorder, case.top), (d.recording, case.best_of_each_day)):
        for group in np.unique(groups) if size else ():
            is_judged[ranked[groups[ranked] == group][:size]] = True
    is_judged[np.argsort(abs(d.score - 0.5))[: case.doubtful]] = True
    said = np.where(is_true, np.where(rng.random(len(d)) < case.unsure, UNSURE, ACCEPTED), REJECTED)
    return np.where(is_judged, said, UNJUDGED).astype(np.int8)


def scored(d, status, is_true):
    """For sites, days, the total and each kind of day, (rows, 2): whether it held the truth, and its width."""
    rows = counts_of(Judged(d, status, np.zeros(len(d), bool))).rows
    rows = rows[rows["detections"] > 0]
    is_site, is_whole = rows["recorder"] != WHOLE, rows["period"] == WHOLE
    levels = {"sites": is_site & is_whole, "days": is_site & ~is_whole, "total": ~is_site & is_whole}
    groups = {"sites": d.recorder, "days": d.day, "total": np.zeros(len(d), int)}
    results = {}
    for level, is_own in levels.items():
        if is_own.any():
            truth = np.bincount(np.unique(groups[level], return_inverse=True)[1], is_true)
            low, high = rows["low"][is_own], rows["high"][is_own]
            results[level] = np.c_[(low <= truth) & (truth <= high), high - low]
    return results | {kind: results["days"][own] for kind, own in kinds_of_day(d, is_true).items() if "days" in results}


def kinds_of_day(d, is_true):
    """An odd day's precision is 30 points or more from that of its site's other days."""
    sizes, calls, site = np.bincount(d.day), np.bincount(d.day, is_true), np.zeros(d.day.max() + 1, int)
    site[d.day] = d.site
    others = np.bincount(site, sizes)[site] - sizes
    share, around = calls / sizes, (np.bincount(site, calls)[site] - calls) / np.maximum(others, 1)
    return {
        "no calls": share == 0,
        "few calls": (share > 0) & (share <= 0.1),
        "nearly all calls": share >= 0.9,
        "odd days": (others > 0) & (abs(share - around) >= 0.3),
    }


def simple_widths(d, is_true, size, rng):
    """The mean width for sites and for days, from a simple random sample. Each site gets an even share of it."""
    is_drawn, sites, widths = np.zeros(len(d), bool), len(d.recorders), {}
    for site in range(sites):
        is_drawn[rng.permutation(np.flatnonzero(d.recorder == site))[: size // sites]] = True
    for level, group in (("sites", d.recorder), ("days", d.day)):
        rest, true, false = (np.bincount(group, e) for e in (~is_drawn, is_drawn & is_true, is_drawn & ~is_true))
        draws = rng.binomial(
            rest.astype(int), rng.beta(true + 0.5, false + 0.5, (1000 if len(rest) < 50 else 100, len(rest)))
        )
        widths[level] = np.diff(np.quantile(draws, [0.025, 0.975], axis=0), axis=0).mean()
    return widths


def measure(case, surveys, seed):
    """By level, the coverage and the mean width; the coverage of each site; and a simple sample's widths."""
    rng, results, simple = np.random.default_rng(seed), [], []
    for _ in range(surveys):
        d, is_true = survey(case, rng)
        status, kept = reviewed(case, d, is_true, rng), ~(d.score < 0.7 * case.is_cut)
        results.append(scored(only(d, kept) if case.is_cut else d, status[kept], is_true[kept]))
        simple.append(simple_widths(d, is_true, case.verdicts, rng))
    rows = {level: np.vstack([each[level] for each in results]) for level in results[0]}
    means = {level: own.mean(axis=0) for level, own in rows.items() if len(own)}
    by_site = np.mean([each["sites"][:, 0] for each in results], axis=0)
    return means, by_site, {level: np.mean([each[level] for each in simple]) for level in simple[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--only", type=int, nargs="+", default=range(len(CASES)), help="the cases' places, from 0")
    options = parser.parse_args()
    for name, case in (list(CASES.items())[place] for place in options.only):
        means, by_site, simple = measure(case, options.surveys, options.seed)
        covers = ", ".join(f"{level} {mean[0]:.1%}" for level, mean in means.items())
        widths = ", ".join(f"{level} {means[level][1] / width:.2f}" for level, width in simple.items())
        print(f"{name:42} covers {covers} (first sites {by_site[:3].round(3)}); width {widths}", flush=True)
