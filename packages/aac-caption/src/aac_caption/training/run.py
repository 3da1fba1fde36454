"""What every run does with its model: fit, test and write the run folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import petl_methods as petl
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from petl_methods.experiment.files import RunFolder, is_first_process
from petl_methods.experiment.training import Placement, fit

from aac_caption.corpora import audio_files
from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example, caption_examples
from aac_caption.model.unfamiliar import FEWEST_CLIPS
from aac_caption.results.listening import ShownClip, write_page
from aac_caption.results.scores import scores_by_part, write_captions
from aac_caption.runs import PAGE, TEST_CAPTIONS, Request, as_config, training_digests, write_training_digests
from aac_caption.training.length import ended_too_soon
from aac_caption.training.outcome import all_right, cider_d, forgetting, validation_results, with_familiarity
from aac_caption.training.parts import Corpora, Parts, fingerprint
from aac_caption.training.plateau import Plateau
from aac_caption.training.replay import write_sample
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)
_TOO_FEW = f"With under {FEWEST_CLIPS} clips, or a single group, this run cannot tell which sounds are unlike them."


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
        *(f"{count:,}" for count in (metrics["trainable_parameters"], metrics["total_parameters"], len(parts.train))),
        placement.describe(),
    )
    if task.known.train:
        logger.info("It also practises %d clips of its first corpus, to keep what it knew.", len(task.known.train))
    inputs: dict[str, Any] = {part: fingerprint(examples) for part, examples in vars(parts).items()}
    if base is not None:
        inputs["run"] = base
    with folder.claimed(request.asked, as_config(settings, **request.paths), inputs, request.overwrite):
        own = [Plateau(settings.patience or 1)] if settings.schedule == "plateau" else []
        options: dict[str, Any] = {"logger": lightning_logger, "callbacks": [*own, *callbacks]}
        trained = fit(task, task.recipe(), settings.hardware, folder.resume_file, request.progress, **options)
        captions = caption_examples(model, parts.validation, placement)
        if not (any(each.has_ended for each in own) or all_right(captions, parts.validation)):
            metrics["notes"] += ended_too_soon(trained.curves, trained.best)
        metrics |= trained.cost(placement) | validation_results(trained, parts.validation, captions)
        is_tested = test and bool(parts.test)
        shown = parts.test if is_tested else parts.validation
        clips, before = [each.clip for each in shown], None
        if base is not None:
            first = CaptionModel.load(base)
            before = _captions_before(base, first, corpora, shown, placement)
            metrics |= forgetting(task, first, placement)
            if not is_tested:
                metrics["validation_before"] = {"cider_d": cider_d(before, shown)}
        if is_tested:
            captions = caption_examples(model, shown, placement)
            metrics["test"] = scores_by_part(captions, clips, corpora.domain, settings.metrics)
            if before:
                metrics["before"] = scores_by_part(before, clips, corpora.domain, settings.metrics)
        if is_first_process(settings.hardware):
            model = with_familiarity(task, placement)
            if model.familiarity is None:
                metrics["notes"].append(_TOO_FEW)
            if model.base is None:  # Only a whole model can be adapted.
                write_sample(folder, model, parts, task.known, settings.seed)
                if base is not None:
                    petl.merge(model.network.tuned)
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


def _captions_before(
    base: RunFolder, model: CaptionModel, corpora: Corpora, examples: Sequence[Example], placement: Placement
) -> list[str]:
    """What the run that is being adapted says of these clips. It has often said so already."""
    examples = [replace(each, token=each.token if each.token in model.tokens else None) for each in examples]
    if (base.path / TEST_CAPTIONS).is_file() and base.record()["inputs"]["test"] == fingerprint(examples):
        tested = replace(corpora.main, clips=tuple(each.clip for each in examples))
        captions = read_candidates(base.path / TEST_CAPTIONS, tested)
        return [captions[each.clip.name] for each in examples]
    return caption_examples(model, examples, placement)


def _sizes(model: CaptionModel, parts: Parts) -> dict[str, Any]:
    parameters = list(model.network.parameters())
    return {
        "clips": {part: len(examples) for part, examples in vars(parts).items()},
        "vocabulary": len(model.tokenizer),
        "trainable_parameters": sum(tensor.numel() for tensor in parameters if tensor.requires_grad),
        "total_parameters": sum(tensor.numel() for tensor in parameters),
    }
