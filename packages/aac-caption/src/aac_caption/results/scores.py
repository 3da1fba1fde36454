"""A split's scores, on the whole, inside a domain and outside it, and a run's results as text."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from petl_methods.experiment.files import write_table
from tabulate import tabulate

from aac_caption.corpora.domains import Domain
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.metrics.scoring import score_captions

DCASE_COLUMNS = ("file_name", "caption_predicted")
# A fall by a smaller share is within what one or two clips can do.
_FORGOTTEN = 0.05
_PARTS = {"all": "all clips", "domain": "in the domain", "external": "outside it"}


def scores_by_part(
    captions: Sequence[str], clips: Sequence[CaptionedClip], domain: Domain | None, metrics: str
) -> dict[str, dict[str, Any]]:
    """For "all" and, with a domain, "domain" and "external": the scores, `clips`, and what is `unavailable` and why."""
    members = {"all": np.ones(len(clips), dtype=bool)}
    if domain:
        inside = np.array([domain.contains(clip) for clip in clips])
        members |= {"domain": inside, "external": ~inside}
    report: dict[str, dict[str, Any]] = {}
    for part, is_member in members.items():
        chosen = np.flatnonzero(is_member).tolist()
        report[part] = {"clips": len(chosen)}
        if len(chosen):
            scores = score_captions([captions[i] for i in chosen], [clips[i].captions for i in chosen], metrics)
            report[part] |= scores.corpus | ({"unavailable": scores.unavailable} if scores.unavailable else {})
    return report


def write_captions(path: Path, names: Iterable[str], captions: Iterable[str]) -> None:
    write_table(path, DCASE_COLUMNS, list(zip(names, captions, strict=True)))


def scores_text(after: Mapping[str, Any], before: Mapping[str, Any] | None = None) -> str:
    """A row for each part of the split and, given `before`, for each of the two models."""
    names = [name for name, value in after["all"].items() if name != "clips" and isinstance(value, int | float)]
    models = {"before": before, "after": after} if before else {"": after}
    rows = []
    reasons: dict[str, str] = {}
    for part, title in _PARTS.items():
        for model, scores in models.items() if part in after else ():
            numbers = [_number(scores[part].get(name)) for name in names]
            rows.append([", ".join(filter(None, [title, model])), f"{scores[part]['clips']:,}", *numbers])
            reasons |= {f"{name} ({title})": reason for name, reason in scores[part].get("unavailable", {}).items()}
    table = tabulate(rows, ["", "clips", *names], disable_numparse=True)
    return "\n".join([table, *(f"unavailable: {name}. {reason}" for name, reason in reasons.items())])


def evaluation_text(scores: Mapping[str, Any]) -> str:
    whole = scores["all"]
    lead = f"The captions of {whole['clips']:,} clips score {_first_score(whole)}."
    return "\n".join([lead, scores_text(scores), *(f"note: {note}" for note in scores["notes"])])


def results_text(metrics: Mapping[str, Any]) -> str:
    """The result in a sentence or two, and then what lies behind it."""
    validation = metrics["validation"]
    lines = [_result(metrics), *([_forgetting(metrics["first_corpus"])] if "first_corpus" in metrics else []), ""]
    if "test" in metrics:
        domain = f', with the domain "{metrics["domain"]}"' if "domain" in metrics else ""
        lines += [f"Test scores{domain}:", scores_text(metrics["test"], metrics.get("before")), ""]
    lines.append(
        f"It was best after {metrics['best_epoch']:.4g} of {metrics['epochs']:.4g} passes over the clips, "
        f"with a CIDEr-D of {validation['cider_d']:.3f} on the validation clips."
    )
    if "examples" in metrics:
        lines.append(
            "Its captions there have {words_per_caption:.1f} words on average and use {vocabulary:,} different words, "
            "and {unfinished:.1%} are unfinished. Some of them:".format_map(metrics["wording"])
        )
        for each in metrics["examples"]:
            lines += [
                f"  {printable(each['clip'])}",
                f"    caption:   {each['caption']}",
                f"    reference: {printable(each['reference'])}",
            ]
    return "\n".join([*lines, *(f"note: {note}" for note in metrics["notes"])])


def _result(metrics: Mapping[str, Any]) -> str:
    if "test" in metrics:
        part = "domain" if metrics["test"].get("domain", {}).get("clips") else "all"
        after, before = metrics["test"][part], metrics.get("before", {}).get(part)
        clips = f"{after['clips']:,} test clips" + (f" of {metrics['domain']}" if part == "domain" else "")
    else:
        after, before = metrics["validation"], metrics.get("validation_before")
        clips = f"{metrics['clips']['validation']:,} validation clips"
    if before is None:
        return f"On {clips}, the captioner scores {_first_score(after)}."
    return f"On {clips}, the adapted captioner scores {_first_score(after)}. Before, it scored {_first_score(before)}."


def _forgetting(scores: Mapping[str, Any]) -> str:
    has_forgotten = scores["after"] < (1 - _FORGOTTEN) * scores["before"]
    return (
        f"It has {'forgotten some of' if has_forgotten else 'kept'} what it knew: on {scores['clips']:,} held-out "
        f"clips of its first corpus, CIDEr-D went from {scores['before']:.3f} to {scores['after']:.3f}."
    )


def _first_score(scores: Mapping[str, Any]) -> str:
    """CIDEr-D, or else whichever was asked for."""
    if "cider_d" in scores:
        return f"{scores['cider_d']:.3f} in CIDEr-D"
    names = [name for name, value in scores.items() if name != "clips" and isinstance(value, int | float)]
    return f"{_number(scores[names[0]])} in {names[0]}" if names else "nothing that could be measured"


def printable(text: str) -> str:
    """Users' text, without control characters for a terminal to obey."""
    return text if text.isprintable() else ascii(text)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
