"""`sonar-cls search`."""

from petl_methods.experiment.hardware import Hardware

import sonar_cls
from sonar_cls.wording import counted, some

_HITS_SHOWN = 10


def search(
    *paths: str,
    like: str,
    top: int = 20,
    out: str = "hits.csv",
    label_column: str | None = None,
    segment_seconds: float | None = None,
    sample_rate: int | None = None,
    channel: int | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),  # noqa: B008
) -> None:
    """Find the sounds that are most like a few examples, with no training.

    Args:
        paths: The audio files to search, or folders of them.
        like: The examples: a clip, a folder of clips, or a table of marked stretches.
        top: How many hits to keep, for each label that the examples have.
        out: The CSV of hits, the likest first.
        label_column: The table's column that holds the labels, where several could.
        segment_seconds: The window. By default it follows from the examples' length.
        sample_rate: The rate at which audio is read, which sets the playback speed. By default from their band.
        channel: The channel to use, from 0. By default channels are averaged.
        backbone: A hub name or a folder, as for train. By default the first two blocks of Whisper-tiny.
        overwrite: Replace the CSV if it exists.
        hardware: Only accelerator and precision apply.
    """
    hits = sonar_cls.search(
        paths,
        like,
        out,
        top=top,
        label_column=label_column,
        segment_seconds=segment_seconds,
        sample_rate=sample_rate,
        channel=channel,
        backbone=backbone,
        overwrite=overwrite,
        hardware=hardware,
        progress=True,
    )
    for hit in hits[:_HITS_SHOWN]:
        where = f"{some([hit.path])}, {hit.start:.2f} to {hit.end:.2f} s"
        print(f"{hit.score:.3f}  {some([hit.label])}  {where}{' (an example)' if hit.is_example else ''}")
    own = sum(hit.is_example for hit in hits)
    print(f"{counted(len(hits), 'hit')} in {out}{f', {own:,} of them among the examples' if own else ''}.")
