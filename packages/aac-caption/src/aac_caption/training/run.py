"""What every run does with its model: fit, test and write the run folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import petl_methods as petl
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from petl_methods.experiment.files import RunFolder, is_first_process
from petl_methods.experiment.training import History, Placement, fit

from aac_caption.corpora import audio_files
from aac_caption.corpora.candidates import read_candidates
from aac_caption.metrics.scoring import score_captions, unavailable_metrics
from aac_caption.metrics.wording import wording_of
from aac_caption.model.caption_model import CaptionModel
from aac_caption.runs import TEST_CAPTIONS, as_config
from aac_caption.settings import FitSettings
from aac_caption.training.evaluation import caption_examples, scores_by_part, write_captions
from aac_caption.training.examples import Corpora, Example, Parts, fingerprint
from aac_caption.training.length import ended_too_soon
from aac_caption.training.listening import PAGE, ShownClip, write_page
from aac_caption.training.short_captions import short_captions_note
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)
_EXAMPLES = 4


@dataclass(frozen=True)
class TrainingRun:
    """A run that has been asked for. Making one refuses, before any slow work, a folder that it could not use.

    Attributes:
        asked: The settings and `paths` as the folder records them.
        paths: The command's positional arguments.
    """

    folder: RunFolder
    settings: FitSettings
    asked: dict[str, Any]
    paths: dict[str, str | Path]
    test: bool
    overwrite: bool
    progress: bool
    lightning_logger: Literal["tensorboard"] | Logger | None
    callbacks: Sequence[Callback]

    def __post_init__(self) -> None:
        self.folder.check_free(self.asked, self.overwrite)
        for name, reason in unavailable_metrics(self.settings.metrics).items():
            logger.warning("%s will be left out of the scores. %s", name, reason)

    def complete(self, task: Captioning, corpora: Corpora, base: RunFolder | None = None) -> dict[str, Any]:
        """Trains the task's model, which is the run `base` with methods attached if that is given."""
        model, parts, settings = task.captioner, task.parts, task.settings
        placement = Placement.of(settings.hardware)
        metrics: dict[str, Any] = {"corpus": corpora.main.name, "notes": corpora.notes} | _sizes(model, parts)
        if corpora.domain:
            metrics["domain"] = corpora.domain.name
        logger.info(
            "%s of %s parameters train on %s clips, on %s.",
            *(f"{count:,}" for count in (metrics["trainable_parameters"], metrics["total_parameters"], task.items)),
            placement.describe(),
        )
        inputs: dict[str, Any] = {part: fingerprint(examples) for part, examples in vars(parts).items()}
        if base is not None:
            inputs["run"] = base
        with self.folder.claimed(self.asked, as_config(settings, **self.paths), inputs, self.overwrite):
            options: dict[str, Any] = {"logger": self.lightning_logger, "callbacks": self.callbacks}
            trained = fit(task, task.recipe(), settings.hardware, self.folder.resume_file, self.progress, **options)
            metrics["notes"] += ended_too_soon(trained.curves, trained.best)
            metrics["notes"] += short_captions_note(task.caption_lengths(), model.decoding)
            captions = self._captions(model, parts.validation)
            metrics |= trained.cost(placement) | _validation_results(trained, parts.validation, captions)
            is_tested = self.test and bool(parts.test)
            shown, before = parts.test if is_tested else parts.validation, None
            if is_tested:
                captions, clips = self._captions(model, shown), [each.clip for each in shown]
                metrics["test"] = scores_by_part(captions, clips, corpora.domain, settings.metrics)
            if base is not None:
                before = self._captions_before(base, corpora, shown)
                if is_tested:
                    metrics["before"] = scores_by_part(before, clips, corpora.domain, settings.metrics)
            if is_first_process(settings.hardware):
                if base is not None and model.base is None:
                    petl.merge(model.network)
                model.save(self.folder.path)
                if is_tested:
                    write_captions(self.folder.path / TEST_CAPTIONS, (each.clip.name for each in shown), captions)
                self._write_page(model, corpora, shown, captions, before, metrics["notes"])
                trained.write_curves(self.folder.path)
                self.folder.finish(metrics)
        return metrics

    def _write_page(
        self,
        model: CaptionModel,
        corpora: Corpora,
        examples: Sequence[Example],
        captions: Sequence[str],
        before: Sequence[str] | None,
        notes: Sequence[str],
    ) -> None:
        clips, domain = [each.clip for each in examples], corpora.domain
        if model.encoder.folder:
            files = audio_files(self.paths["data"], self.settings.audio)
            # A clip that was held out lies among the training clips.
            clips = [replace(clip, audio=files.get(clip.key) or files.get(("train", clip.name))) for clip in clips]
        inside = [index for index, clip in enumerate(clips) if domain and domain.contains(clip)]
        shown = [
            ShownClip(clips[i].name, clips[i].audio, captions[i], clips[i].captions, before[i] if before else None)
            for i in inside or range(len(clips))
        ]
        title = f"{corpora.main.name}: {clips[0].split} clips" + (f" of {domain.name}" if domain and inside else "")
        write_page(self.folder.path / PAGE, title, shown, notes, model.encoder.channel)

    def _captions(self, model: CaptionModel, examples: Sequence[Example]) -> list[str]:
        with Placement.of(self.settings.hardware).evaluating(model.network):
            return caption_examples(model, examples)

    def _captions_before(self, base: RunFolder, corpora: Corpora, examples: Sequence[Example]) -> list[str]:
        """What the run that is being adapted says of these clips. It has often said so already."""
        model = CaptionModel.load(base.path)
        examples = [replace(each, token=each.token if each.token in model.tokens else None) for each in examples]
        if base.record()["inputs"]["test"] == fingerprint(examples) and (base.path / TEST_CAPTIONS).is_file():
            captions = read_candidates(base.path / TEST_CAPTIONS, corpora.main.split("test"))
            return [captions[each.clip.name] for each in examples]
        return self._captions(model, examples)


def _validation_results(trained: History, examples: Sequence[Example], captions: Sequence[str]) -> dict[str, Any]:
    best, references = trained.curves[trained.best], [each.clip.captions for each in examples]
    cider_d = score_captions(captions, references, "cider_d").corpus["cider_d"]
    spaced = range(0, len(examples), max(1, len(examples) // _EXAMPLES))[:_EXAMPLES]
    return {
        "steps": int(trained.curves[-1]["step"]),
        "validation": {"loss": best["validation_loss"], "cider_d": cider_d},
        "wording": wording_of(captions),
        "examples": [
            {"clip": examples[i].clip.name, "caption": captions[i], "reference": references[i][0]} for i in spaced
        ],
    }


def _sizes(model: CaptionModel, parts: Parts) -> dict[str, Any]:
    parameters = list(model.network.parameters())
    return {
        "clips": {part: len(examples) for part, examples in vars(parts).items()},
        "vocabulary": len(model.tokenizer),
        "trainable_parameters": sum(tensor.numel() for tensor in parameters if tensor.requires_grad),
        "total_parameters": sum(tensor.numel() for tensor in parameters),
    }
