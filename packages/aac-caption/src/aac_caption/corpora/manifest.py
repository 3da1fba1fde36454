"""What every corpus reader returns, and all that training and scoring see of a corpus."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from petl_methods import InputError

# Each split's own name comes first. Clotho's "test" clips have secret captions, so its reader calls them
# "challenge", and its "evaluation" is the test split.
SPLIT_NAMES = {
    "train": ("train", "development", "training", "dev"),
    "validation": ("validation", "val", "valid"),
    "test": ("test", "evaluation", "eval", "testing"),
    "challenge": ("challenge",),
}
_SPLIT_OF = {name: split for split, names in SPLIT_NAMES.items() for name in names}


def split_named(name: str) -> str | None:
    """The split that a corpus or a user means by `name`, if any."""
    return _SPLIT_OF.get(name.strip().lower())


@dataclass(frozen=True)
class CaptionedClip:
    """One clip, identified by its split and name together: Clotho reuses names across splits.

    Attributes:
        split: "train", "validation", "test", or "challenge" for clips whose captions are not published.
        name: As the corpus spells it, leading spaces included.
        captions: As written. Empty only in the challenge split.
        keywords: From the corpus's metadata, in lower case.
        audio: The audio file, or None where it was not found.
        aliases: Other names that the clip's files go by.
        group: What it shares with other clips, such as the recording that they were cut from.
    """

    split: str
    name: str
    captions: tuple[str, ...]
    keywords: tuple[str, ...] = ()
    audio: Path | None = None
    aliases: tuple[str, ...] = ()
    group: str | None = None

    @property
    def source(self) -> str:
        """Clips of one source are held out together, and are resampled as one."""
        return self.name if self.group is None else f"group {self.group}"

    @property
    def key(self) -> tuple[str, str]:
        return self.split, self.name


@dataclass(frozen=True)
class Manifest:
    """The clips of one corpus, in the order of its files."""

    name: str
    clips: tuple[CaptionedClip, ...]

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[CaptionedClip]:
        return iter(self.clips)

    @cached_property
    def splits(self) -> tuple[str, ...]:
        """The splits that have clips."""
        present = {clip.split for clip in self}
        return tuple(split for split in SPLIT_NAMES if split in present)

    def where(self, keep: Callable[[CaptionedClip], bool]) -> "Manifest":
        return replace(self, clips=tuple(filter(keep, self.clips)))

    def split(self, name: str) -> "Manifest":
        """The clips of one split, which must have some. "development", "val" and "evaluation" are understood."""
        split = split_named(name)
        if split not in self.splits:
            raise InputError(f'{self.name} has no "{name}" clips. Its splits are: {", ".join(self.splits) or "none"}.')
        return self.where(lambda clip: clip.split == split)

    def missing_audio(self) -> dict[str, int]:
        """How many clips have no audio file, in each split that lacks any."""
        return dict(Counter(clip.split for clip in self if clip.audio is None))

    def hold_out(self, split: str = "validation", *, fraction: float = 0.1, seed: int = 0) -> "Manifest":
        """Move some training clips to `split`, for a corpus without one. Groups stay whole."""
        sizes = Counter(clip.source for clip in self.split("train"))
        if split not in ("validation", "test") or split in self.splits:
            raise InputError(f"Clips can be held out only for a validation or test split that {self.name} lacks.")
        count = max(1, round(fraction * sizes.total()))
        if fraction <= 0 or count >= sizes.total() or len(sizes) < 2:
            raise InputError(
                f"Holding out {fraction:g} of {self.name}'s {sizes.total()} training clips, in {len(sizes)} group(s), "
                "leaves one side empty. Add clips or groups, or give each clip a split."
            )
        # By a hash, so that the order of the rows plays no part. Groups that are far too large come last.
        order = sorted(sizes, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
        order.sort(key=lambda name: max(sizes[name], 2 * count))
        before = accumulate((sizes[name] for name in order), initial=0)
        held = {("train", name) for name, taken in zip(order[:-1], before, strict=False) if taken < count}
        moved = (replace(clip, split=split) if (clip.split, clip.source) in held else clip for clip in self)
        return replace(self, clips=tuple(moved))
