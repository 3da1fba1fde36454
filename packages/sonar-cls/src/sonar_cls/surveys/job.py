"""The one job over recordings: each is scored once, by whichever workers there are, and its scores are kept."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import audiofeat
from tqdm import tqdm

from sonar_cls.models.kept import key_or_none
from sonar_cls.surveys.kept_scores import KeptScores
from sonar_cls.surveys.workers import Outcome, Scorer, outcomes
from sonar_cls.wording import counted

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`shape` says how recordings are read and cut into windows. `scheduler` is a Dask cluster's address."""

    scorer: Scorer
    shape: audiofeat.FeatureSettings
    scheduler: str | None = None
    progress: bool = False

    @property
    def recipe(self) -> dict[str, object]:
        return self.scorer.recipe(self.shape)

    def run(self, clips: Iterable[audiofeat.Clip], kept: KeptScores | None) -> Iterator[tuple[audiofeat.Clip, Outcome]]:
        """Each clip's scores, or why it has none, in no order. A failure is not kept, since its cause may pass.

        Paths must be absolute, for workers that started elsewhere.
        """
        wanted, keys, reused = list(dict.fromkeys(clips)), dict[audiofeat.Clip, str | None](), 0
        with tqdm(desc="Listening", total=len(wanted), unit="file", disable=None if self.progress else True) as bar:
            for clip in wanted:
                keys[clip] = key = key_or_none(clip) if kept else None
                if kept and key and (scores := kept.get(key, clip, self.shape)):
                    del keys[clip]
                    reused += 1
                    bar.update()
                    yield clip, scores
            if reused:
                logger.info("Took the scores of %s from an earlier job.", counted(reused, "file"))
            self.scorer.plan(list(keys), self.shape, kept.parent if kept else None)
            with closing(outcomes(self.scorer, self.shape, list(keys), self.scheduler)) as new:
                for clip, outcome in new:
                    if kept and (key := keys[clip]) and not isinstance(outcome, str):
                        kept.put(key, outcome)
                    bar.update()
                    yield clip, outcome
