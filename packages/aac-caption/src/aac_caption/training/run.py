"""What every run does with its model: fit, test and write the run folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import petl_methods as petl
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from petl_methods.experiment.files import RunFolder, is_first_process
from petl_methods.experiment.training import History, Placement, fit

from aac_caption.corpora import audio_files
from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.metrics.scoring import score_captions
from aac_caption.metrics.wording import wording_of
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example, caption_examples
from aac_caption.results.listening import ShownClip, write_page
from aac_caption.results.scores import scores_by_part, write_captions
from aac_caption.runs import PAGE, TEST_CAPTIONS, Request, as_config, training_digests, write_training_digests
from aac_caption.training.length import ended_too_soon
from aac_caption.training.parts import Corpora, Parts, fingerprint
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)
_EXAMPLES = 4


def complete(
    request: Request[Any],
    task: Captioning,
    corpora: Corpora,
    test: bool,
    lightning_logger: Literal["tensorboard"] | Logger | None,
    callbacks: Sequence[Callback],
) -> dict[str, Any]:
    """Trains the task's model, and returns its metrics."""
    model, parts, settings, folder, base = task.captioner, task.parts, task.settings, request.folder, corpora.base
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
    with folder.claimed(request.asked, as_config(settings, **request.paths), inputs, request.overwrite):
        options: dict[str, Any] = {"logger": lightning_logger, "callbacks": callbacks}
        trained = fit(task, task.recipe(), settings.hardware, folder.resume_file, request.progress, **options)
        metrics["notes"] += ended_too_soon(trained.curves, trained.best)
        captions = caption_examples(model, parts.validation, placement)
        metrics |= trained.cost(placement) | _validation_results(trained, parts.validation, captions)
        is_tested = test and bool(parts.test)
        shown = parts.test if is_tested else parts.validation
        clips, before = (
            [each.clip for each in shown],
            _captions_before(base, corpora, shown, placement) if base else None,
        )
        if is_tested:
            captions = caption_examples(model, shown, placement)
            metrics["test"] = scores_by_part(captions, clips, corpora.domain, settings.metrics)
            if before:
                metrics["before"] = scores_by_part(before, clips, corpora.domain, settings.metrics)
        if is_first_process(settings.hardware):
            if base is not None and model.base is None:
                petl.merge(model.network)
            model.save(folder.path)
            heard = (base and training_digests(base)) or set()
            write_training_digests(
                folder, heard.union(*(each.digests() for each in parts.train if corpora.knows_copies))
            )
            if is_tested:
                write_captions(folder.path / TEST_CAPTIONS, (clip.name for clip in clips), captions)
            _write_page(request, corpora, clips, captions, before)
            trained.write_curves(folder.path)
            folder.finish(metrics)
    return metrics


def _write_page(
    request: Request[Any], corpora: Corpora, clips: list[CaptionedClip], captions: list[str], before: list[str] | None
) -> None:
    domain = corpora.domain
    if corpora.encoder.folder:
        files = audio_files(request.paths["data"], request.settings.audio)
        # A clip that was held out lies among the training clips.
        clips = [replace(clip, audio=files.get(clip.key) or files.get(("train", clip.name))) for clip in clips]
    inside = [index for index, clip in enumerate(clips) if domain and domain.contains(clip)]
    shown = [
        ShownClip(clips[i].name, clips[i].audio, captions[i], clips[i].captions, before[i] if before else None)
        for i in inside or range(len(clips))
    ]
    title = f"{corpora.main.name}: {clips[0].split} clips" + (f" of {domain.name}" if domain and inside else "")
    write_page(request.folder.path / PAGE, title, shown, corpora.notes, corpora.encoder.channel)


def _captions_before(base: RunFolder, corpora: Corpora, examples: Sequence[Example], placement: Placement) -> list[str]:
    """What the run that is being adapted says of these clips. It has often said so already."""
    model = CaptionModel.load(base.path)
    examples = [replace(each, token=each.token if each.token in model.tokens else None) for each in examples]
    if base.record()["inputs"]["test"] == fingerprint(examples) and (base.path / TEST_CAPTIONS).is_file():
        tested = replace(corpora.main, clips=tuple(each.clip for each in examples))
        captions = read_candidates(base.path / TEST_CAPTIONS, tested)
        return [captions[each.clip.name] for each in examples]
    return caption_examples(model, examples, placement)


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
