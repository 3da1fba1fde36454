"""`search`: from what the user names to a table of hits."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import audiofeat
import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import claim, write_table
from petl_methods.experiment.hardware import Hardware

from sonar_cls.data.corpora.event import Event
from sonar_cls.data.named_files import find_files
from sonar_cls.paths import Paths, paths_of
from sonar_cls.settings import CENTRES, DETECTION_BACKBONE, RANKS, TrainSettings
from sonar_cls.surveys.search.examples import Example, read_examples, readable
from sonar_cls.surveys.search.scale import scale_for
from sonar_cls.wording import counted, some, time_after

if TYPE_CHECKING:
    from sonar_cls.surveys.search.archive import Archive

logger = logging.getLogger(__name__)

MAX_TOP = 100_000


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
    scheduler: str | None = None,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> list[Hit]:
    """Find the sounds that are most like a few examples, with no training.

    Args:
        paths: The audio files to search, or folders of them.
        like: The examples: clips, a folder of clips, or a table of marked stretches.
        out: The CSV of hits, the likest first.
        top: How many hits to keep, for each label that the examples have.
        label_column: The table's column that holds the labels, where several could.
        segment_seconds: The window. By default it follows from the examples' length.
        sample_rate: The rate at which audio is read, which sets the playback speed. By default from their band.
        channel: The channel to use, from 0. By default channels are averaged.
        backbone: A hub name or a folder, as for training. By default the first two blocks of Whisper-tiny.
        overwrite: Replace `out` if it exists.
        scheduler: The address of a Dask cluster to work on. By default every core of this machine is used.
        hardware: The accelerator and precision to use.
        progress: Show a progress bar while audio is embedded.
    """
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"`top` must be from 1 to {MAX_TOP:,}, not {top:,}.")
    if not (searched := paths_of(paths)) or not (sought := [path.expanduser() for path in paths_of(like)]):
        raise InputError("give the audio to search, and examples in `like`.")
    from sonar_cls.models.centres.tokeniser import can_rank  # These import torch.
    from sonar_cls.models.networks import load_backbones
    from sonar_cls.surveys.search.by_tokens import TokenArchive
    from sonar_cls.surveys.search.by_windows import WindowArchive
    from sonar_cls.surveys.search.ranking import Ranking

    settings = TrainSettings(
        method="linear",
        backbone=audiofeat.absolute_backbones(backbone or DETECTION_BACKBONE),
        segment_seconds=segment_seconds,
        sample_rate=sample_rate,
        channel=channel,
        hardware=hardware or Hardware(),
    )
    files = [file.absolute() for file in find_files(searched)]
    examples, tables = read_examples(sought, files, label_column)
    out = None if out is None else Path(out).expanduser()
    with claim(out, overwrite=overwrite, inputs=[*files, *tables, *(each.path for each in examples)]):
        if not (infos := readable(files)):
            raise InputError("none of the searched files can be read.")
        backbones = load_backbones(str(settings.backbone), None)
        native = int(np.percentile([info.sample_rate for info in infos.values()], 10, method="lower"))
        rate, window = scale_for(examples, native, backbones[0].sample_rate, settings)
        settings = replace(settings, sample_rate=rate, segment_seconds=window)
        logger.info(
            "Searching %s (%.3g h) by %s of %s, with `segment_seconds` %g and `sample_rate` %d.",
            counted(len(infos), "file"),
            sum(info.seconds for info in infos.values()) / 3600,
            counted(len(examples), "example"),
            some(dict.fromkeys(each.label for each in examples)),
            window,
            rate,
        )
        archive: Archive
        if all(each.is_mark for each in examples):
            lengths = [each.seconds for each in examples], [info.seconds for info in infos.values()]
            settings = replace(settings, readout=CENTRES, max_frequency=min(native, rate) / 2)
            levels: list[Literal["ranks", "ignore"]] = ["ignore"]
            levels[:0] = [RANKS] if can_rank(backbones, rate, *map(np.median, lengths)) else []
            parent = audiofeat.cache_folder() if out is None else out.parent
            kinds = [TokenArchive(replace(settings, level=level), backbones, examples, parent) for level in levels]
            # Either kind will do, so a survey's own are taken if it has left some.
            archive = max(kinds, key=lambda kind: sum(bool(kind.kept.find(audiofeat.Clip(str(f)))) for f in infos))
        else:
            archive = WindowArchive(settings, backbones, examples)
        _embed(archive, infos, scheduler, progress)
        itself = _examples_in(infos, examples)
        hits = [_hit(event, itself) for event in Ranking(archive, examples, itself).strongest(top)]
        if out is not None:
            write_table(out, [each.name for each in fields(Hit)], map(astuple, hits))
    return hits


def _embed(archive: "Archive", files: Collection[Path], scheduler: str | None, progress: bool) -> None:
    for reason in archive.embed(files, scheduler, progress):
        logger.warning("Skipped %s", reason)
    is_live = {each.file: each.has_signal.any() for each in archive}
    if dead := [file.name for file, own in is_live.items() if not own]:
        logger.warning("Skipped %s with no signal: %s.", counted(len(dead), "file"), some(sorted(dead)))
    if not any(is_live.values()):
        raise InputError("none of the searched files can be read and has a signal.")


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
    clock_time = time_after(audiofeat.clock_time(path), event.start)
    score = round(event.score or 0.0, 6)
    return Hit(str(path), event.start, event.end, event.label, score, event.low, event.high, clock_time, is_example)
