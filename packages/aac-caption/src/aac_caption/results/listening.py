"""The page to listen to: each clip's audio beside its captions and references, worst first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods.experiment.files import write_text
from petl_methods.experiment.reports import render_page

from aac_caption.metrics.scoring import score_captions
from aac_caption.results.timelines import marked

# Half a minute of audio takes about 200 KB.
WORST, BEST = 30, 10
_BAND = (0, 8000)


@dataclass(frozen=True)
class ShownClip:
    """A file, or its part from `start` to `end`. `before` is its caption by the run that was adapted."""

    name: str
    audio: Path | None
    caption: str
    references: Sequence[str] = ()
    before: str | None = None
    start: float = 0.0
    end: float | None = None


@dataclass(frozen=True)
class _Card:
    clip: ShownClip
    score: float | None
    score_before: float | None
    excerpt: "audiofeat.Excerpt | None"
    problem: str | None


def write_page(path: Path, title: str, clips: Sequence[ShownClip], notes: Sequence[str], channel: int | None) -> None:
    """Clips are ranked if at least two have references. Those that have none come last, in their order."""
    scores, before = _scores(clips, "caption"), _scores(clips, "before")
    ranked, unranked = sorted(scores, key=scores.__getitem__), [i for i in range(len(clips)) if i not in scores]
    facts = []
    if ranked:
        means = (f"{np.mean(list(of.values())):.3f}" for of in (before, scores) if of)
        mean = " before adapting and ".join(means) + (" after" if before else "")
        facts.append(f"Worst first, by the CIDEr-D beside each caption. Its mean over {len(ranked):,} clips is {mean}.")
    if len(ranked) > WORST + BEST:
        ranked = ranked[:WORST] + ranked[-BEST:]
        facts.append(f"These are the worst {WORST} and the best {BEST}.")
    shown = (ranked + unranked)[: WORST + BEST]
    if left_out := len(ranked) + len(unranked) - len(shown):
        facts.append(f"{left_out:,} more, which have no score, are left out.")
    if silent := sum(clips[index].audio is None for index in shown):
        facts.append(f"{silent} of these cannot be played, since only their embeddings were found.")
    cards = [_Card(clips[i], scores.get(i), before.get(i), *_excerpt(clips[i], channel)) for i in shown]
    page = render_page(__package__, "listening.html", title=title, facts=facts, notes=notes, cards=cards, marked=marked)
    write_text(path, page)


def _scores(clips: Sequence[ShownClip], which: str) -> dict[int, float]:
    texts = {i: text for i, clip in enumerate(clips) if clip.references and (text := getattr(clip, which)) is not None}
    if len(texts) < 2:
        return {}
    scores = score_captions(list(texts.values()), [clips[index].references for index in texts], "cider_d")
    return dict(zip(texts, scores.per_clip["cider_d"].tolist(), strict=True))


def _excerpt(clip: ShownClip, channel: int | None) -> "tuple[audiofeat.Excerpt | None, str | None]":
    if clip.audio is None:
        return None, None
    try:
        return audiofeat.read_excerpt(clip.audio, clip.start, clip.end, band=_BAND, channel=channel), None
    except audiofeat.AudioError as error:
        return None, str(error)
