"""Which of some labelled audio a run has learnt from. It is known by its samples, whatever it is called now."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import RunFolder, read_table

from sonar_cls.data.corpora.duplicates import content_digest
from sonar_cls.data.corpora.manifest import MAX_ENTRIES, Entry, Manifest
from sonar_cls.data.splits.split_files import RUN_SPLIT
from sonar_cls.wording import counted, some

_LEARNT = {"train", "validation"}


@dataclass(frozen=True)
class RunsSplit:
    """`spans` has the start, end and part of each stretch, by its file's content or, failing that, by its name."""

    spans: dict[str, list[tuple[float, float, str]]]
    learnt_groups: set[str]

    @classmethod
    def of(cls, run: RunFolder) -> "RunsSplit":
        rows = read_table(run.path / RUN_SPLIT, ["name", "vessel", "split"], max_rows=MAX_ENTRIES).rows
        spans, data = defaultdict(list), Path(str(run.config()["data"]))
        for row in rows:
            # A split that records no content is of files that may still be where they were.
            content = row.get("content") or content_digest((data if data.is_dir() else data.parent) / row["name"])
            spans[content or row["name"]].append(
                (float(row["start"] or 0), float(row["end"] or math.inf), row["split"])
            )
        return cls(spans, {row["vessel"] for row in rows if row["split"] in _LEARNT} - {""})

    def parts_of(self, entry: Entry) -> set[str]:
        """Those of the run that share samples with it."""
        spans = self.spans.get(content_digest(entry.path) or "") or self.spans.get(entry.name, [])
        return {part for start, end, part in spans if part and start < entry.span[1] and entry.start < end}

    def holds_any(self, manifest: Manifest) -> bool:
        return any(map(self.parts_of, manifest.entries))

    def test_part(self, manifest: Manifest) -> Manifest:
        if not (entries := tuple(entry for entry in manifest.entries if self.parts_of(entry) == {"test"})):
            raise InputError(f"{manifest.root} holds none of the run's test part. Leave out `test_only`.")
        return replace(manifest, entries=entries)

    def without_learnt(self, manifest: Manifest) -> tuple[Manifest, list[str]]:
        """What the run has not learnt from, and a sentence on groups that it may have."""
        parts, noun = [self.parts_of(entry) for entry in manifest.entries], manifest.group_noun
        # Only in the run's own corpus is a group of the same name sure to be the same.
        groups = self.learnt_groups if any(parts) else set()
        is_new = [
            _LEARNT.isdisjoint(own) and (bool(own) or entry.vessel not in groups)
            for entry, own in zip(manifest.entries, parts, strict=True)
        ]
        entries = tuple(entry for entry, new in zip(manifest.entries, is_new, strict=True) if new)
        if not entries:
            raise InputError(f"the run learnt from all of {manifest.root}, so no score would count. Give other audio.")
        notes = manifest.notes
        if left := sorted({entry.name for entry, new in zip(manifest.entries, is_new, strict=True) if not new}):
            notes += (
                f"Left out {counted(len(left), 'file')} that the run learnt from, or of the same {noun}: {some(left)}.",
            )
        leaks = []
        if both := sorted(self.learnt_groups & {entry.vessel or "" for entry in entries}):
            leaks = [
                f"The run learnt from other audio of {counted(len(both), noun)} of the same name ({some(both)}). "
                f"If so, these scores hold for a known {noun}, and not for a new one."
            ]
        return replace(manifest, entries=entries, notes=notes), leaks
