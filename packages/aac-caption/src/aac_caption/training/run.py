"""What every run does with its model: check, fit, test and write the run folder."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import petl_methods as petl
from audiofeat import EncoderSettings
from petl_methods.experiment.files import RunFolder, is_first_process
from petl_methods.experiment.training import Placement, Progress, Recipe, fit

from aac_caption.corpora.candidates import read_candidates
from aac_caption.metrics.scoring import unavailable_metrics
from aac_caption.model.caption_model import CaptionModel
from aac_caption.runs import TEST_CAPTIONS, as_config, run_folder
from aac_caption.settings import FitSettings
from aac_caption.training.evaluation import caption_examples, scores_by_part, write_captions
from aac_caption.training.examples import Corpora, Parts, fingerprint
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)


class TrainingRun:
    def __init__(
        self,
        folder: RunFolder,
        settings: FitSettings,
        paths: dict[str, str | Path],
        test: bool,
        overwrite: bool,
        progress: bool,
    ) -> None:
        self.folder, self.settings, self.paths = folder, settings, paths
        self.test, self.overwrite, self.progress = test, overwrite, progress and is_first_process()
        self.asked = as_config(settings, **paths)
        folder.check_free(self.asked, overwrite)
        self.placement = Placement.of(settings.hardware)
        # Tests run in fp32, as `Captioner` does: in bf16 a caption could depend on the rest of its batch.
        self.exact = replace(self.placement, bf16=False)
        for name, reason in unavailable_metrics(settings.metrics).items():
            logger.warning("%s will be left out of the scores. %s", name, reason)

    def read(self, data: str | Path, encoder: EncoderSettings) -> Corpora:
        corpora = Corpora(data, self.settings, encoder)
        for note in corpora.notes:
            logger.info("%s", note)
        return corpora

    def embed(self, corpora: Corpora) -> Parts:
        return corpora.parts(progress=self.progress, device=self.placement.device)

    def run(
        self, model: CaptionModel, corpora: Corpora, parts: Parts, resolved: FitSettings, base: Path | None = None
    ) -> dict[str, Any]:
        """Trains `model`, which is the run `base` with methods attached if that is given, and returns its metrics."""
        task = Captioning(model, parts, resolved)
        metrics = {"corpus": corpora.main.name, "notes": corpora.notes} | _sizes(model, parts)
        if corpora.domain:
            metrics["domain"] = corpora.domain.name
        logger.info(
            "%s of %s parameters train on %s clips, on %s.",
            *(f"{count:,}" for count in (metrics["trainable_parameters"], metrics["total_parameters"], task.items)),
            self.placement.describe(),
        )
        inputs: dict[str, Any] = {part: fingerprint(examples) for part, examples in vars(parts).items()}
        if base is not None:
            inputs["run"] = run_folder(base).metrics()["training_seconds"]  # Tells a retrained run from the first.
        with self.folder.claimed(self.asked, as_config(resolved, **self.paths), inputs, self.overwrite):
            trained = self._fit(task, resolved)
            metrics |= trained.cost(self.placement) | {"validation": self._validation_scores(task, trained)}
            captions = None
            if self.test and parts.test:
                with self.exact.evaluating(model.network):
                    captions = caption_examples(model, parts.test)
                clips = [each.clip for each in parts.test]
                metrics["test"] = scores_by_part(captions, clips, corpora.domain, resolved.metrics)
                if base is not None:
                    before = self._captions_before(run_folder(base), corpora, parts)
                    metrics["before"] = scores_by_part(before, clips, corpora.domain, resolved.metrics)
            if is_first_process():
                if base is not None and model.base is None:
                    petl.merge(model.network)
                model.save(self.folder.path)
                if captions is not None:
                    write_captions(self.folder.path / TEST_CAPTIONS, (each.clip.name for each in parts.test), captions)
                trained.write_curves(self.folder.path)
                self.folder.finish(metrics)
        return metrics

    def _fit(self, task: Captioning, settings: FitSettings) -> Progress:
        shared = ("epochs", "learning_rate", "weight_decay", "schedule", "clip_norm", "select", "patience")
        recipe = Recipe(
            **{name: value for name, value in asdict(settings).items() if name in (*shared, "validate_every", "seed")},
            batch_size=task.clips_in_batch(task.parts.train),
            decay_vectors=False,
            warmup=0.05 if settings.schedule == "cosine" else 0.0,
            stop_on=settings.select,
        )
        if settings.hardware.gradient_checkpointing:
            bart = task.model.bart  # transformers has renamed the switch.
            getattr(bart, "activation_checkpointing_enable", bart.gradient_checkpointing_enable)(
                {"use_reentrant": False}
            )
        frozen = {tensor: tensor.data for tensor in task.model.parameters() if not tensor.requires_grad}
        trained = fit(task, recipe, settings.hardware, self.folder.resume_file, self.progress)
        for tensor, values in frozen.items():  # Under bf16, `fit` rounded them.
            tensor.data = values.to(tensor.device)
        return trained

    def _validation_scores(self, task: Captioning, trained: Progress) -> dict[str, float]:
        best = trained.curves[trained.best]
        if (cider_d := best.get("validation_cider_d")) is None:
            with self.exact.evaluating(task.model):
                cider_d = task.validation_cider_d()
        return {"loss": best["validation_loss"], "cider_d": cider_d}

    def _captions_before(self, base: RunFolder, corpora: Corpora, parts: Parts) -> list[str]:
        """What the run that is being adapted says of the test clips. It has often said so already."""
        model = CaptionModel.load(base.path)
        examples = [replace(each, token=each.token if each.token in model.tokens else None) for each in parts.test]
        if base.record()["inputs"]["test"] == fingerprint(examples) and (base.path / TEST_CAPTIONS).is_file():
            captions = read_candidates(base.path / TEST_CAPTIONS, corpora.main.split("test"))
            return [captions[each.clip.name] for each in examples]
        with self.exact.evaluating(model.network):
            return caption_examples(model, examples)


def _sizes(model: CaptionModel, parts: Parts) -> dict[str, Any]:
    parameters = list(model.network.parameters())
    return {
        "clips": {part: len(examples) for part, examples in vars(parts).items()},
        "vocabulary": len(model.tokenizer),
        "trainable_parameters": sum(tensor.numel() for tensor in parameters if tensor.requires_grad),
        "total_parameters": sum(tensor.numel() for tensor in parameters),
    }
