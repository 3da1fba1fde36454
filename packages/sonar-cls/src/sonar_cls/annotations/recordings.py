"""From recordings and their annotations to a manifest."""

from dataclasses import replace
from pathlib import Path

import audiofeat
from petl_methods.experiment.files import FileNames, read_table

from sonar_cls.corpora import groups
from sonar_cls.corpora.event import Event
from sonar_cls.corpora.manifest import Entry, Manifest


def read_recordings(
    data: str | Path,
    *,
    annotations: str | Path | None = None,
    label_column: str | None = None,
    group_by: str | None = None,
    group_column: str | None = None,
) -> Manifest:
    """One entry for each recording, with its events."""
    path = Path(data).expanduser().resolve()
    root = path if path.is_dir() else path.parent
    table = read_table(annotations or (next(root.glob("*.csv")) if path.is_dir() else path), ["file", "start", "end"])
    files = {file.relative_to(root).as_posix(): file for file in audiofeat.find_audio(root)}
    names = FileNames(((name, name) for name in files), audiofeat.is_audio)
    events: dict[str, list[Event]] = {name: [] for name in files}
    for row in table.rows:
        label = row[label_column or "label"].strip()
        low, high = (float(row[name]) if name in row else None for name in ("low_hz", "high_hz"))
        event = Event(float(row["start"]), float(row["end"]), label, low, high, path=row["file"])
        for name in names.matches(row["file"]):
            events[name].append(event if label not in ("", "Unknown") else replace(event, label="", status="unknown"))
    entries = []
    for name, file in files.items():
        time = audiofeat.clock_time(file)
        marked = tuple(sorted(events[name], key=lambda event: (event.start, event.end)))
        entries.append(Entry(str(file), name, "", name, time and time.date().isoformat(), events=marked))
    manifest = Manifest("annotations", str(root), tuple(entries), group_noun="day")
    return groups.grouped_by(manifest, groups.compile_group_by(group_by)) if group_by else manifest
