"""What a run must repeat of the audit, found without reading all of the audio."""

from sonar_cls.corpora.manifest import Manifest
from sonar_cls.settings import TrainSettings
from sonar_cls.splits.leakage import describe, find_leaks
from sonar_cls.splits.splitting import Split


def warnings_for(manifest: Manifest, split: Split, settings: TrainSettings) -> list[str]:
    """One sentence or two for each thing that would make this run's scores mislead."""
    return describe(find_leaks(manifest, split))
