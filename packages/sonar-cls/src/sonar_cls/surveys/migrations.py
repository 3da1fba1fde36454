"""What earlier releases left beside a survey's tables."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, differences, digest_of

from sonar_cls.models.silence import Silence
from sonar_cls.models.sounds import Sound
from sonar_cls.models.window_scores import WindowScores

# `predict` kept no record. These show, near a file's start, that it wrote it; Audacity's labels have only their name.
_SIGNATURES = {
    "_files.csv": rb"predicted\W+probability\W+segments",
    ".selections.txt": rb"\tAnnotation\tProbability",
    ".png": rb"Software\0Matplotlib",
}


def window_scores(
    stored: Mapping[str, Any], clip: audiofeat.Clip, shape: audiofeat.FeatureSettings
) -> WindowScores | None:
    """Version 1 knew no dead time. Its logits stand where the recording has none, and is read as it was then."""
    with suppress(audiofeat.AudioError, KeyError):
        sound = Sound.of(clip, shape).read_through()
        scores = WindowScores.of(sound, 0.0, stored["logits"])
        is_same = (
            abs(scores.seconds - stored["seconds"]) < scores.hop and sound.info.sample_rate == stored["sample_rate"]
        )
        is_whole = Silence.unknown(scores.window).has_signal(sound, scores.starts).all() and not len(scores.dead)
        return scores if is_same and is_whole and not scores.repairs else None
    return None


def journal_of(out: Path) -> Path:
    """Where `predict` kept an unfinished job's results."""
    return out.with_name(f"{out.name}.unfinished")


def journalled_scores(
    out: Path, run: RunFolder, shape: audiofeat.FeatureSettings
) -> Iterator[tuple[audiofeat.Clip, WindowScores]]:
    """Of the files that an unfinished `predict` had done, and that have not changed. Another job's is refused."""
    if not (journal := journal_of(out)).exists():
        return
    try:
        # What follows the last line break is a line that was cut short.
        header, *lines = map(json.loads, journal.read_bytes().split(b"\n")[:-1])
        asked = dict(header["asked"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{journal} is damaged. Pass `overwrite` to start again.") from error
    asked["channel"] = run.config().get("channel") if asked.get("channel") is None else asked["channel"]
    if changed := differences(asked, {"run": run, "hop_seconds": shape.hop_seconds, "channel": shape.channel}):
        raise InputError(
            f"{journal} holds another job's results ({'; '.join(changed)}). Pass `overwrite` to drop them."
        )
    for identity, (_, _, probabilities) in lines:
        with suppress(OSError, ValueError):
            path, size, time = identity.rsplit(" ", 2)
            status, info, clip = Path(path).stat(), audiofeat.probe(path), audiofeat.Clip(path)
            logits = np.log(np.maximum(probabilities, 1e-30)).astype(np.float32)
            stored = {"logits": logits, "seconds": info.seconds, "sample_rate": info.sample_rate}
            is_same = (status.st_size, status.st_mtime_ns) == (int(size), int(time))
            if is_same and (scores := window_scores(stored, clip, shape)):
                yield clip, scores


def unrecorded_outputs(out: Path, others: Iterable[Path], overwrite: bool) -> dict[str, list[str]]:
    """What `predict` wrote when it kept no record. Of an unfinished job the tables go, and the annotations stay."""
    is_replaced = overwrite and out.is_file() and re.match(rb"path\W+start\W+end\W+predicted", _start(out))
    if not (is_replaced or journal_of(out).exists()):
        return {}
    own = {}
    for path in (out, *others):
        with suppress(OSError):
            if all(re.search(mark, _start(path)) for ending, mark in _SIGNATURES.items() if path.name.endswith(ending)):
                is_table = path.parent == out.parent
                own[path.relative_to(out.parent).as_posix()] = [digest_of(path) if is_table else "perhaps edited"]
    return own


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)
