"""Reading what another tool detected, in any format of annotations."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError

from sonar_cls.data.annotations import finding, format_of, not_annotations
from sonar_cls.data.annotations.labels import is_background
from sonar_cls.data.annotations.pairing import Pairing, on_disk
from sonar_cls.data.annotations.same_sounds import on_channel
from sonar_cls.data.annotations.sources import source_of
from sonar_cls.data.annotations.tables import Format, Opening, Table
from sonar_cls.data.corpora.columns import file_columns
from sonar_cls.data.corpora.event import Event
from sonar_cls.wording import counted, some


def is_detections(run: str | Path) -> bool:
    """Whether what stands for a run is a file, or a folder of tables of events. A run's own files are neither."""
    path = Path(run).expanduser()
    if path.is_file():
        return True
    is_other = path.is_dir() and not any((path / name).exists() for name in ("run.json", "metrics.json"))
    return is_other and any(finding.glance(each)[0] for each in finding.candidates_below(path, deep=True))


def read_detections(
    path: Path, files: Sequence[Path], label_column: str | None, searched: Sequence[Path]
) -> tuple[dict[Path, list[Event]], list[str]]:
    """The detections in each of `files` that has any, and notes. `searched` is where annotations were looked for."""
    if path.is_dir():
        kinds = {each: kind for each in finding.candidates_below(path, deep=True) if (kind := finding.glance(each)[0])}
    elif kind := format_of(Opening.of(path)):
        kinds = {path: kind}
    else:
        raise not_annotations(path)
    pairing, only = Pairing(files), files[0] if len(files) == len(kinds) == 1 else None
    found: dict[Path, dict[object, Event]] = defaultdict(dict)
    covered, rows, used = set[Path](), 0, 0
    tables = {each: _read(each, kind, label_column) for each, kind in kinds.items()}
    pairing.learn_places((each, table.names) for each, table in tables.items())
    for table_path, table in tables.items():
        rows += len(table.events)
        if _is_taken_for_annotations(table_path, table, searched):
            raise InputError(
                f"{table_path} lies among the annotations and has no probabilities, so it would be scored against "
                "itself. Move it, or name the true ones with `annotations`."
            )
        source = source_of(table_path, table, pairing, only)
        # A survey's table may have no rows in these recordings, or none at all.
        is_list = bool(file_columns(table.columns)) and not pairing.name_in(table_path)
        if source.recordings or (is_list and (not table.names or any(on_disk(table_path, n) for n in table.names))):
            covered.update(files if is_list and len(tables) == 1 else source.recordings)
            for file, events in source.events().items():
                used += len(events)
                # A tool may have written the same detections in two formats.
                for event in events:
                    found[file].setdefault((round(event.start, 3), round(event.end, 3), event.label), event)
    if not covered:
        raise InputError(
            f"{path} is about none of the annotated recordings ({some(file.name for file in files)}). "
            "Name each table after its recording, or give it a column file with the recordings' names."
        )
    notes = []
    if rows > used:
        notes.append(f"Left out {counted(rows - used, 'detection')} in other recordings than those scored.")
    if repeats := used - sum(map(len, found.values())):
        notes.append(f"Left out {counted(repeats, 'repeated detection')}.")
    if bare := [file.name for file in files if file not in covered]:
        notes.append(f"With no table of detections, and so taken to have none: {some(bare)}.")
    # BirdNET writes "nocall" for a file in which it found nothing.
    mixed = {file: on_channel([*events.values()], None) for file, events in found.items()}
    return {
        file: [e for e in own if e.status == "present" and not is_background(e.label)] for file, own in mixed.items()
    }, notes


def _is_taken_for_annotations(path: Path, table: Table, searched: Sequence[Path]) -> bool:
    is_among = any(folder.resolve() in path.resolve().parents for folder in searched)
    if not (table.events and is_among) or finding.is_detections(path, table):
        return False
    # The annotations' reader leaves out what `detect` wrote in OUT_annotations.
    return not finding.is_written_beside(path.absolute(), Path.is_file)


def _read(path: Path, kind: Format, label_column: str | None) -> Table:
    """`label_column` is the annotations', and is tried here only if this table needs one too."""
    try:
        return kind.read(path, None)
    except InputError:
        if label_column is None:
            raise
        return kind.read(path, label_column)
