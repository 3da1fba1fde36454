"""The model and the clips that a run starts with: a new captioner, or one that exists with methods attached."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import petl_methods as petl
import torch
from audiofeat import EncoderSettings, probe
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement, TaskData, TaskModule

from aac_caption.corpora import read_corpus
from aac_caption.model.bart import new_bart, resolved_architecture
from aac_caption.model.caption_model import CaptionModel, control_token
from aac_caption.model.network import Network
from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.runs import as_config, audio_folder_of
from aac_caption.settings import AdaptSettings, Decoding, FitSettings, TrainSettings
from aac_caption.training.length import with_enough_steps
from aac_caption.training.parts import Corpora, Parts, clips_in_batch
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)
SettingsT = TypeVar("SettingsT", bound=FitSettings)
_ADAPTIVE_START_CLIPS = 256
_MIN_TOKENS = 5


def lightning_modules(data: str | Path, settings: TrainSettings | None = None) -> tuple[TaskModule, TaskData]:
    """The new captioner and the batches that `train` would fit, for a Trainer of your own. No run is written."""
    task, _ = new_task(data, settings or TrainSettings(), progress=False)
    return TaskModule(task, task.recipe(), task.settings.hardware.compile), TaskData(task, task.recipe())


def new_task(data: str | Path, settings: TrainSettings, progress: bool) -> tuple[Captioning, Corpora]:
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
    model = _as_heard(CaptionModel(network, tokenizer, encoder, store.identity, *facts), parts)
    from_scratch = settings.model.pretrained is None
    resolved = _resolved(settings, parts, 5e-4 if from_scratch else 5e-5, 2.0 if from_scratch else 0.01)
    resolved = replace(resolved, model=resolved_architecture(settings.model, bart.config))
    task = Captioning(model, parts, resolved)
    decoding = settings.decoding if settings.decoding.min_tokens else _allowing_shortest(task, settings.decoding)
    task.captioner, task.settings = replace(model, decoding=decoding), replace(resolved, decoding=decoding)
    return task, corpora


def adapting_task(
    base: RunFolder, data: str | Path, settings: AdaptSettings, progress: bool
) -> tuple[Captioning, Corpora]:
    run, device = base.path, Placement.of(settings.hardware).device
    methods = petl.parse(settings.method)
    is_whole = all(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    model = CaptionModel.load(run, settings.dropout)
    if model.base is not None:
        raise InputError(f"{run} is a tuning, and tunings do not stack. Adapt {model.base}, which it tunes.")
    if settings.embeddings and not model.encoder.folder:
        raise InputError(f"{run} encodes audio itself, with {model.encoder.name}. Leave out `embeddings`.")
    encoder = replace(model.encoder, folder=as_config(settings)["embeddings"] or model.encoder.folder)
    if not (settings.audio or encoder.folder):
        settings = replace(settings, audio=audio_folder_of(base, data))
    corpora = Corpora(data, settings, encoder, base)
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
        base=None if is_whole else run,
    )
    model = _as_heard(model, parts)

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
    task = Captioning(model, parts, resolved)
    task.captioner = replace(model, decoding=_allowing_shortest(task, model.decoding))
    return task, corpora


def _allowing_shortest(task: Captioning, decoding: Decoding) -> Decoding:
    """Where the search may not stop as early as a training caption does, it invents an ending."""
    shortest, usual = max(1, task.shortest_caption()), min(decoding.min_tokens or _MIN_TOKENS, decoding.max_tokens)
    if shortest < usual:
        logger.info("The shortest training caption has %d token(s), so that is the search's minimum.", shortest)
    return replace(decoding, min_tokens=min(shortest, usual))


def _resolved(settings: SettingsT, parts: Parts, learning_rate: float, weight_decay: float) -> SettingsT:
    """With the rates that were left open, and enough steps."""
    decay = weight_decay if settings.weight_decay is None else settings.weight_decay
    settings = replace(settings, learning_rate=settings.learning_rate or learning_rate, weight_decay=decay)
    return with_enough_steps(settings, -(-len(parts.train) // clips_in_batch(parts.train, settings.batch_size)))


def _as_heard(model: CaptionModel, parts: Parts) -> CaptionModel:
    """With the length of its long clips, outliers aside, and the rate of the fastest: it has heard nothing higher."""
    if model.encoder.folder:
        return model
    files = [probe(str(each.clip.audio)) for each in parts.train]
    seconds = max(model.seconds or 0, float(np.quantile([each.seconds for each in files], 0.9, method="higher")))
    is_new = model.seconds is None and model.encoder.source_rate is None
    rate = max(each.sample_rate for each in files) if is_new else model.encoder.source_rate
    return replace(model, seconds=seconds, encoder=replace(model.encoder, source_rate=rate))


def _positions(parts: Parts, network: Network) -> int:
    longest = max(len(each.embeddings()) for each in parts.train)
    return min(longest, network.bart.config.max_position_embeddings)
