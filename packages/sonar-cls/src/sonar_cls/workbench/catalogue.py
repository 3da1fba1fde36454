"""The recordings of a project, each with an id that it keeps when it is moved or renamed."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import audiofeat
from petl_methods import InputError
from petl_methods.experiment.files import write_text
from tqdm import tqdm

from sonar_cls.data.annotations import database
from sonar_cls.data.corpora.manifest import portable
from sonar_cls.data.named_files import find_files
from sonar_cls.data.recorders import place
from sonar_cls.models.kept import sampled_content
from sonar_cls.wording import time_after
from sonar_cls.workbench.project import Project

MAX_RECORDINGS = 100_000
_LISTING, _LISTING_VERSION = ".listing.json", 1
_SAMPLED_BYTES = 2**12
_GONE = "It is no longer among the recordings. Its marks are kept, and come back with it."


@dataclass(frozen=True, slots=True)
class Recording:
    """`name` is its path below the project's root. One with an `error` cannot be read."""

    id: int
    name: str
    path: Path
    seconds: float = 0.0
    sample_rate: int = 0
    clock: datetime | None = None
    recorder: str = ""
    error: str = ""

    @property
    def title(self) -> str:
        return portable(self.name)

    def time_at(self, seconds: float) -> str:
        """On its own clock, in ISO form; empty if it has none."""
        return time_after(self.clock, seconds) or ""


def catalogue_of(project: Project, progress: bool) -> dict[int, Recording]:
    """By id, in order of recorder and time. One that was marked or searched is there even if it has gone."""
    root, files = project.root, list(find_files(project.recordings))
    if len(files) > MAX_RECORDINGS:
        raise InputError(f"{root} holds {len(files):,} recordings; the limit is {MAX_RECORDINGS:,}. Open a part of it.")
    listed = _listing(project, {file.relative_to(root).as_posix(): file for file in files}, progress)
    ids, gone = _identified(project, {name: facts["fingerprint"] for name, facts in listed.items()})
    recordings = [Recording(id_, name, root / name, error=_GONE) for id_, name in gone.items()]
    for name, facts in listed.items():
        clock = facts["clock"] and datetime.fromisoformat(facts["clock"])
        known = (facts["seconds"], facts["sample_rate"], clock, facts["recorder"], facts["error"])
        recordings.append(Recording(ids[name], name, root / name, *known))
    return {each.id: each for each in sorted(recordings, key=lambda each: (each.recorder, each.time_at(0), each.name))}


def _listing(project: Project, files: Mapping[str, Path], progress: bool) -> dict[str, dict[str, Any]]:
    """What each file's header says. It is kept, since opening thousands of files on a slow disk takes minutes."""
    options, kept = project.options, dict[str, Any]()
    asked = [_LISTING_VERSION, str(project.root), options.time_pattern, options.group_by]
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((project.folder / _LISTING).read_bytes())
        kept = stored["files"] if stored["asked"] == asked else {}
    bar = tqdm(files.items(), desc="Listing", unit="file", leave=False, delay=1, disable=None if progress else True)
    listed = {name: _facts(file, kept.get(name)) for name, file in bar}
    if listed != kept:
        origins = place(files.values(), options.time_pattern, options.group_by)
        for name, file in files.items():
            clock = origins[file].clock
            listed[name] |= {"clock": clock and clock.isoformat(), "recorder": portable(origins[file].recorder)}
        with suppress(OSError):  # It only saves time.
            write_text(project.folder / _LISTING, json.dumps({"asked": asked, "files": listed}))
    return listed


def _facts(file: Path, kept: dict[str, Any] | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"seconds": 0.0, "sample_rate": 0, "error": "", "fingerprint": "", "version": None}
    try:
        status = file.stat()
        facts["version"] = [status.st_size, status.st_mtime_ns]
        if kept and kept["version"] == facts["version"] and not kept["error"]:
            return dict(kept)
        info = audiofeat.probe(file, timed=True)
        digest = hashlib.sha256(str(status.st_size).encode() + sampled_content(file, status.st_size, _SAMPLED_BYTES))
        return facts | {
            "seconds": info.seconds,
            "sample_rate": info.sample_rate,
            "fingerprint": digest.hexdigest()[:24],
        }
    except (OSError, audiofeat.AudioError) as error:
        return facts | {"error": portable(str(error))}


def _identified(project: Project, prints: Mapping[str, str]) -> tuple[dict[str, int], dict[int, str]]:
    """The id of each name, by its fingerprint or else by the name; and the marked recordings that are not here."""
    with database.connected(project.marks) as connection:
        known = {id_: (os.fsdecode(name), own) for id_, name, own in connection.execute("SELECT * FROM recordings")}
        marked = {id_ for (id_,) in connection.execute("SELECT DISTINCT recording FROM marks")}
        ids, free = dict[str, int](), dict(known)

        def pair(*parts: int) -> None:
            """Those that agree in these parts of (name, fingerprint), where that can mean only one."""
            sides: dict[object, tuple[list[str], list[int]]] = defaultdict(lambda: ([], []))
            for name in prints.keys() - ids.keys():
                sides[tuple((name, prints[name])[part] for part in parts)][0].append(name)
            for id_, own in free.items():
                sides[tuple(own[part] for part in parts)][1].append(id_)
            for key, (names, owners) in sides.items():
                if len(names) == len(owners) == 1 and key != ("",):
                    ids[names[0]] = owners[0]
                    del free[owners[0]]

        pair(0, 1)
        pair(1)
        last = database.folder_of(project.marks, database.about_of(connection))
        if marked and not ids and last != project.root:
            raise InputError(
                f"{project.folder} holds marks on other recordings, which were last in {last}. Choose another `out`."
            )
        pair(0)
        first = max(known, default=0) + 1
        ids |= {name: id_ for id_, name in enumerate((name for name in prints if name not in ids), first)}
        # A damaged file keeps the fingerprint that it had, and a name that has passed to another file is given up.
        now = {id_: (name, prints[name] or known.get(id_, ("", ""))[1]) for name, id_ in ids.items()}
        now |= {id_: (f"{name} (replaced)" if name in ids else name, own) for id_, (name, own) in free.items()}
        changed = [
            (id_, database.as_cell(name), own) for id_, (name, own) in now.items() if known.get(id_) != (name, own)
        ]
        connection.executemany("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?)", changed)
    return ids, {id_: now[id_][0] for id_ in (free if project.models() else free.keys() & marked)}
