"""A search, from what the user names to a table of hits."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from datetime import timedelta
from pathlib import Path

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import claim, write_table
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.named_files import find_files
from sonar_cls.models.networks import load_backbones
from sonar_cls.settings import AUDIO_BACKBONE, POOLINGS, TrainSettings, feature_settings
from sonar_cls.surveys.search.embedded import Embedder, Survey
from sonar_cls.surveys.search.examples import Example, read_examples, readable
from sonar_cls.surveys.search.ranking import Ranking
from sonar_cls.surveys.search.scale import rate_for, window_for
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)

MAX_TOP = 100_000
_HOPS_PER_WINDOW = 4

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Hit:
    """One sound that is like the examples.

    Attributes:
        path: Its recording, as an absolute path.
        start: Seconds from the start of that file.
        end: Where it ends.
        label: That of the examples which it is like.
        score: About 0.05 for usual audio and 0.95 for the examples. It ranks, and is no probability.
        low_hz: The bottom of the examples' band, if they were marked with one.
        high_hz: Its top.
        clock_time: When it starts, in ISO form, if the file's name or header gives a time.
        is_example: Whether it is one of the examples themselves.
    """

    path: str
    start: float
    end: float
    label: str
    score: float
    low_hz: float | None
    high_hz: float | None
    clock_time: str | None
    is_example: bool


def search(
    paths: Paths,
    like: Paths,
    out: str | Path | None = None,
    *,
    top: int = 20,
    label_column: str | None = None,
    segment_seconds: float | None = None,
    sample_rate: int | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> list[Hit]:
    """The sounds that are most like a few examples, the likest first. Unreadable files are logged and passed over.

    Args:
        paths: The audio files to search, or folders of them.
        like: The examples: clips, a folder of clips, or a table of marked stretches.
        out: A CSV to write the hits to.
        top: How many hits to keep, for each label that the examples have.
        label_column: The table's column that holds the labels, where several could.
        segment_seconds: The window. By default it follows from the examples' length.
        sample_rate: The rate at which audio is read, which sets the playback speed. By default from their band.
        channel: The channel to use, from 0. By default channels are averaged.
        backbone: A hub name or a folder, as for training. By default the first two blocks of Whisper-tiny.
        overwrite: Replace `out` if it exists.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar while audio is embedded.
    """
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"`top` must be from 1 to {MAX_TOP:,}, not {top:,}.")
    if not (searched := _listed(paths)) or not (sought := _listed(like)):
        raise InputError("give the audio to search, and examples in `like`.")
    settings = TrainSettings(
        readout="+".join(POOLINGS),
        segment_seconds=segment_seconds,
        sample_rate=sample_rate,
        channel=channel,
        fill="repeat",
        skip_unreadable=True,
    )
    files = [file.absolute() for file in find_files(searched)]
    examples, tables = read_examples(sought, files, label_column)
    out = None if out is None else Path(out).expanduser()
    with claim(out, overwrite=overwrite, inputs=[*files, *tables, *(each.path for each in examples)]):
        if not (infos := readable(files)):
            raise InputError("none of the searched files can be read.")
        native = int(np.percentile([info.sample_rate for info in infos.values()], 10, method="lower"))
        rate = sample_rate or rate_for(examples, native, segment_seconds, channel)
        window = segment_seconds or window_for(examples, rate)
        hop = max(1, round(window * rate / _HOPS_PER_WINDOW)) / rate
        settings = replace(settings, sample_rate=rate, segment_seconds=window, hop_seconds=hop)
        feature_settings(settings)
        logger.info(
            "Searching %s (%.3g h) by %s of %s, with `segment_seconds` %g and `sample_rate` %d.",
            counted(len(infos), "file"),
            sum(info.seconds for info in infos.values()) / 3600,
            counted(len(examples), "example"),
            some(dict.fromkeys(each.label for each in examples)),
            window,
            rate,
        )
        placement = Placement.of(hardware or Hardware())
        embed = Embedder(load_backbones(backbone or f"{AUDIO_BACKBONE}:2", None), settings, placement, progress)
        survey = Survey({file: info.seconds for file, info in infos.items()}, embed, hop)
        itself = _examples_in(infos, examples)
        hits = [_hit(event, itself) for event in Ranking(survey, embed, examples, itself, window, hop).strongest(top)]
        if out is not None:
            write_table(out, [each.name for each in fields(Hit)], map(astuple, hits))
    return hits


def _listed(paths: Paths) -> list[Path]:
    return [Path(each).expanduser() for each in ([paths] if isinstance(paths, str | Path) else paths)]


def _examples_in(infos: Mapping[Path, audiofeat.AudioInfo], examples: Sequence[Example]) -> dict[Path, list[Example]]:
    """By searched file. People copy their examples into a folder, so a copy counts as the file."""
    by_size: dict[int, dict[Path, list[Example]]] = defaultdict(lambda: defaultdict(list))
    for each in examples:
        by_size[each.path.stat().st_size][each.path].append(each)
    itself: dict[Path, list[Example]] = defaultdict(list)
    for file in infos:
        for path, own in by_size.get(file.stat().st_size, {}).items():
            if path.samefile(file) or filecmp.cmp(path, file, shallow=False):
                itself[file] += own
    return itself


def _hit(event: Event, itself: Mapping[Path, Sequence[Example]]) -> Hit:
    path = Path(event.path or "")
    is_example = any(
        min(event.end, each.end) - max(event.start, each.start) >= min(event.end - event.start, each.seconds) / 4
        for each in itself.get(path, ())
        if each.label == event.label
    )
    began = audiofeat.clock_time(path)
    clock_time = (began + timedelta(seconds=event.start)).isoformat(timespec="milliseconds") if began else None
    score = round(event.score or 0.0, 6)
    return Hit(str(path), event.start, event.end, event.label, score, event.low, event.high, clock_time, is_example)
