"""The two ways in which a run starts: as a new captioner, or from one that exists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import petl_methods as petl
import torch
from audiofeat import EncoderSettings, probe
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from petl_methods import InputError
from petl_methods.experiment.files import is_first_process
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement, TaskData, TaskModule

from aac_caption.corpora import read_corpus
from aac_caption.model.bart import new_bart, resolved_architecture
from aac_caption.model.caption_model import CaptionModel, control_token
from aac_caption.model.network import Network
from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.runs import as_config, run_folder, settings_for
from aac_caption.settings import AdaptSettings, FitSettings, TrainSettings
from aac_caption.training.examples import Corpora, Parts, audio_folder_of, clips_in_batch
from aac_caption.training.length import with_enough_steps
from aac_caption.training.run import TrainingRun
from aac_caption.training.short_captions import fitted_to
from aac_caption.training.task import Captioning

SettingsT = TypeVar("SettingsT", bound=FitSettings)
_ADAPTIVE_START_CLIPS = 256
_MEASURED_CLIPS = 200


def train(
    data: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
    logger: Literal["tensorboard"] | Logger | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Trains a captioner on `data`, tests its best checkpoint, and returns the contents of `out`/metrics.json.

    Args:
        data: Clotho, AudioCaps or a CSV of files and captions.
        out: The run folder. An unfinished run there with the same settings is resumed.
        settings: How to train.
        test: False leaves the test split unseen, for tuning settings.
        overwrite: Replace the run that is in `out`, and the tunings inside it.
        progress: Show progress bars.
        logger: Any of Lightning's, or "tensorboard", which writes to `out`/logs.
        callbacks: Lightning's or your own.
    """
    folder, paths = run_folder(out), {"data": data}
    settings, asked = settings_for(folder, settings or TrainSettings(), paths, overwrite)
    progress = progress and is_first_process(settings.hardware)
    run = TrainingRun(folder, settings, asked, paths, test, overwrite, progress, logger, callbacks)
    return run.complete(*_new_task(data, settings, progress))


def lightning_modules(data: str | Path, settings: TrainSettings | None = None) -> tuple[TaskModule, TaskData]:
    """The new captioner and the batches that `train` would fit, for a Trainer of your own. No run is written."""
    task, _ = _new_task(data, settings or TrainSettings(), progress=False)
    return TaskModule(task, task.recipe(), task.settings.hardware.compile), TaskData(task, task.recipe())


def _new_task(data: str | Path, settings: TrainSettings, progress: bool) -> tuple[Captioning, Corpora]:
    device = Placement.of(settings.hardware).device
    encoder = EncoderSettings(**as_config(settings)["encoder"])
    corpora = Corpora(data, settings, encoder)
    tokenizer = build_tokenizer(
        settings.tokenizer,
        *corpora.manifests,
        *(read_corpus(path, audio=False) for path in settings.vocabulary),
        pretrained=settings.model.pretrained or "facebook/bart-base",
        control_tokens=[control_token(name) for name in corpora.tokens],
    )
    torch.manual_seed(settings.seed)
    bart = new_bart(settings.model, tokenizer, settings.dropout)
    parts = corpora.parts(progress=progress, device=device)
    store = parts.train[0].store
    torch.manual_seed(settings.seed)  # Loading an encoder may draw random numbers.
    network = Network(bart, store.width)
    if settings.model.init == "scaled" and not settings.model.pretrained:
        network.scale_weights_to_width()
    if settings.model.standardise:
        network.standardise_by(each.embeddings() for each in parts.train)
    facts = _positions(parts, network), settings.decoding, tuple(corpora.tokens), corpora.default_token
    model = CaptionModel(network, tokenizer, encoder, store.identity, *facts, seconds=_seconds(parts, encoder))
    from_scratch = settings.model.pretrained is None
    resolved = _resolved(settings, parts, 5e-4 if from_scratch else 5e-5, 2.0 if from_scratch else 0.01)
    resolved = replace(resolved, model=resolved_architecture(settings.model, bart.config))
    task = Captioning(model, parts, resolved)
    decoding = fitted_to(task.caption_lengths(), settings.decoding)
    task.captioner, task.settings = replace(model, decoding=decoding), replace(resolved, decoding=decoding)
    return task, corpora


def adapt(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    settings: AdaptSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
    logger: Literal["tensorboard"] | Logger | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Continues the finished `run` on `data` or a domain of it. The other arguments and the result are `train`'s.

    `full` and `freeze` write a whole model to `out`. Any other method writes only its own weights, and needs `run`.
    The result's `before` has the test scores of `run` itself.
    """
    base, folder, paths = run_folder(run).path, run_folder(out), {"run": run, "data": data}
    if base.resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{out} would replace the run that is being adapted. Choose another `out`.")
    settings, asked = settings_for(folder, settings or AdaptSettings(), paths, overwrite)
    progress, device = progress and is_first_process(settings.hardware), Placement.of(settings.hardware).device
    training = TrainingRun(folder, settings, asked, paths, test, overwrite, progress, logger, callbacks)
    methods = petl.parse(settings.method)
    is_whole = all(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    model = CaptionModel.load(base, settings.dropout)
    if model.base is not None:
        raise InputError(f"{run} is a tuning, and tunings do not stack. Adapt {model.base}, which it tunes.")
    if settings.embeddings and not model.encoder.folder:
        raise InputError(f"{run} encodes audio itself, with {model.encoder.name}. Leave out `embeddings`.")
    encoder = replace(model.encoder, folder=asked["embeddings"] or model.encoder.folder)
    if not (settings.audio or encoder.folder):
        settings = replace(settings, audio=audio_folder_of(base, data))
    corpora = Corpora(data, settings, encoder)
    if not is_whole and (new := [name for name in corpora.tokens if name not in model.tokens]):
        raise InputError(f'{settings.method} cannot learn the new token "{new[0]}". Use `method` full or freeze.')
    parts = corpora.parts(progress=progress, device=device)
    model.check_encoder(parts.train[0].store.width, parts.train[0].store.identity)
    model = replace(
        model.with_tokens(corpora.tokens),
        encoder=encoder,
        # A tuning cannot train the embeddings of positions that the run has never used.
        positions=max(model.positions, _positions(parts, model.network)) if is_whole else model.positions,
        default_token=corpora.default_token or model.default_token,
        base=None if is_whole else base,
        seconds=max(model.seconds or 0, _seconds(parts, encoder) or 0) or None,
    )

    def run_example(network: Network) -> None:
        sample = parts.train[:: max(1, len(parts.train) // _ADAPTIVE_START_CLIPS)]
        network(
            *Captioning(model, Parts(sample, sample, []), replace(settings, hardware=Hardware())).batch(
                np.arange(len(sample))
            )
        )

    torch.manual_seed(settings.seed)
    petl.attach(model.network, *methods, train=(), example=run_example)
    trains_bart = any(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    resolved = _resolved(settings, parts, 1e-4 if trains_bart else 1e-3, 0.01)
    return training.complete(Captioning(model, parts, resolved), corpora, run_folder(base))


def _resolved(settings: SettingsT, parts: Parts, learning_rate: float, weight_decay: float) -> SettingsT:
    """With the rates that were left open, and enough steps."""
    decay = weight_decay if settings.weight_decay is None else settings.weight_decay
    settings = replace(settings, learning_rate=settings.learning_rate or learning_rate, weight_decay=decay)
    return with_enough_steps(settings, -(-len(parts.train) // clips_in_batch(parts.train, settings.batch_size)))


def _seconds(parts: Parts, encoder: EncoderSettings) -> float | None:
    """The longest of an even sample of the training clips."""
    if encoder.folder:
        return None
    return max(probe(str(each.clip.audio)).seconds for each in parts.train[:: -(-len(parts.train) // _MEASURED_CLIPS)])


def _positions(parts: Parts, network: Network) -> int:
    longest = max(len(each.embeddings()) for each in parts.train)
    return min(longest, network.bart.config.max_position_embeddings)
