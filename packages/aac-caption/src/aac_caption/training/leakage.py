"""Clips that are in more than one split of a run, whatever their files are called."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

from torch import Tensor

_SHOWN = 3


def repeated_clips(splits: Mapping[str, Sequence[tuple[str, Callable[[], Tensor]]]], precomputed: bool) -> list[str]:
    """A note for each split that repeats clips of an earlier one, given each clip's name and a way to its embeddings.

    Comparing those finds a lossless copy in another format too, but no lossy or trimmed one.
    """
    known: dict[bytes, str] = {}
    notes = []
    for split, clips in splits.items():
        digests = [(name, hashlib.sha256(embeddings().numpy().tobytes()).digest()) for name, embeddings in clips]
        if pairs := [f"{name!r} is {known[digest]}" for name, digest in digests if digest in known]:
            notes.append(
                f"{len(pairs):,} of {len(clips):,} {split} clips have {'embeddings' if precomputed else 'audio'} "
                f"identical to a clip of another split, which can flatter the {split} scores: "
                f"{'; '.join(pairs[:_SHOWN])}{'; ...' if len(pairs) > _SHOWN else '.'}"
            )
        known = {digest: f"{name!r} of {split}" for name, digest in digests} | known
    return notes
