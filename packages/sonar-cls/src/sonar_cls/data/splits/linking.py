"""Which entries must stay on one side of a split."""

from collections import defaultdict
from collections.abc import Iterable

from sonar_cls.data.corpora.duplicates import chained_stretches, identical_files
from sonar_cls.data.corpora.manifest import Manifest


def linked(manifest: Manifest, by_group: bool) -> list[str]:
    """For each entry, the first name among the recordings that must stay on its side."""
    recordings = [entry.recording for entry in manifest.entries]
    leader = {recording: recording for recording in recordings}

    def find(recording: str) -> str:
        while leader[recording] != recording:
            leader[recording] = leader[leader[recording]]
            recording = leader[recording]
        return recording

    of_group = defaultdict(list)
    for index, entry in enumerate(manifest.entries):
        if by_group and entry.vessel:
            of_group[entry.vessel].append(index)
    links: list[Iterable[int]] = [*of_group.values(), *identical_files(manifest)]
    for indices in [*links, *chained_stretches(manifest)]:
        leaders = {find(recordings[index]) for index in indices}
        leader.update(dict.fromkeys(leaders, min(leaders)))
    return [find(recording) for recording in recordings]
