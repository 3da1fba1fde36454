"""The counts that help in choosing a domain: its size in each split, and the commonest keywords."""

from collections import Counter
from pathlib import Path
from typing import Any

from petl_methods import InputError
from tabulate import tabulate

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import BUILT_IN, Domain, commonest_keywords, load_domain
from aac_caption.corpora.manifest import Manifest

FORMAT_VERSION = 1


def keywords(
    corpus: str | Path, *, domain: str | None = None, audio: str | Path | None = None, top: int = 30
) -> dict[str, Any]:
    """Count a corpus's commonest keywords, and the clips of each split and domain.

    Args:
        corpus: A folder of Clotho or AudioCaps, or a CSV of captions.
        domain: animals, vehicles, a file of keywords, or a list like water=rain,river. By default the first two.
        audio: The folder of the audio, if it is not beside the captions.
        top: How many keywords to show. They are counted in the training split, and within `domain` if it is given.
    """
    if top < 0:
        raise InputError(f"`top` is {top}. It must be 0 or more.")
    chosen = load_domain(domain) if domain else None
    return census(read_corpus(corpus, audio=audio or True), chosen, top)


def census(corpus: Manifest, domain: Domain | None, top: int) -> dict[str, Any]:
    corpus = corpus.where(lambda clip: bool(clip.captions))
    members = {of.name: corpus.where(of.contains) for of in ([domain] if domain else map(load_domain, BUILT_IN))}

    def by_split(clips: Manifest) -> dict[str, int]:
        counts = Counter(clip.split for clip in clips)
        return {split: counts[split] for split in corpus.splits}

    sizes = by_split(corpus)
    # A domain's list should not be written from the clips that it will be tested on.
    counted = (members[domain.name] if domain else corpus).where(lambda clip: clip.split == corpus.splits[0])
    return {
        "format_version": FORMAT_VERSION,
        "clips": sizes,
        "without_audio": by_split(corpus.where(lambda clip: clip.audio is None)),
        "without_keywords": by_split(corpus.where(lambda clip: not clip.keywords)),
        "domains": {
            name: {
                "inside": by_split(clips),
                "external": {split: sizes[split] - n for split, n in by_split(clips).items()},
            }
            for name, clips in members.items()
        },
        "keywords": dict(commonest_keywords(counted, top)),
    }


def as_text(counts: dict[str, Any]) -> str:
    rows = {
        "all": counts["clips"],
        "without audio": counts["without_audio"],
        "without keywords (captions are used)": counts["without_keywords"],
    }
    for name, parts in counts["domains"].items():
        rows |= {f"in {name}": parts["inside"], f"external to {name}": parts["external"]}
    sizes = tabulate([[label, *row.values()] for label, row in rows.items()], ["clips", *counts["clips"]], intfmt=",")
    inside = " and ".join(f"{sum(of['inside'].values()):,} are in {name}" for name, of in counts["domains"].items())
    sizes = f"Of the corpus's {sum(counts['clips'].values()):,} clips, {inside}.\n\n{sizes}"
    if not counts["keywords"]:
        return sizes
    keywords = [[" ".join(keyword.split()), f"{count:,}"] for keyword, count in counts["keywords"].items()]
    return f"{sizes}\n\n{tabulate(keywords, ['keyword', 'clips'], disable_numparse=True, colalign=['left', 'right'])}"
