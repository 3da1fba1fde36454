"""Only until exporting is handed its task's reader."""

from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.reading import read_annotated, read_labelled
from sonar_cls.settings import Paths, TrainSettings


def read_data(data: Paths, settings: TrainSettings) -> Manifest:
    return {"classify": read_labelled, "detect": read_annotated}[settings.task](data, settings)
