"""The model and the clips that a run starts with: a new captioner, and what adapting one shares with that."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from audiofeat import EncoderSettings, probe
from petl_methods.experiment.training import Placement, TaskData, TaskModule

from aac_caption.corpora import read_corpus
from aac_caption.model.bart import new_bart, resolved_architecture
from aac_caption.model.caption_model import CaptionModel, control_token
from aac_caption.model.examples import Example
from aac_caption.model.network import Network
from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.runs import as_config
from aac_caption.settings import Decoding, FitSettings, TrainSettings
from aac_caption.training.length import with_enough_steps
from aac_caption.training.parts import Corpora, Parts, clips_in_batch
from aac_caption.training.task import Captioning

logger = logging.getLogger(__name__)
SettingsT = TypeVar("SettingsT", bound=FitSettings)
_MANY_CLIPS = 1000
_FOR_FEW_CLIPS = {"weight_decay": 1.0, "mixup": 0.4, "masking": 0.3}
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
    if not (encoder.folder or encoder.source_rate):  # It will have heard nothing higher.
        encoder = replace(encoder, source_rate=max(probe(str(each.clip.audio)).sample_rate for each in parts.train))
    facts = settings.decoding, tuple(corpora.tokens), corpora.default_token
    model = with_lengths(CaptionModel(network, tokenizer, encoder, store.identity, 0, *facts), parts, grows=True)
    chosen = resolved(settings, parts.train, **_defaults(settings, len(parts.train)))
    chosen = replace(chosen, model=resolved_architecture(settings.model, bart.config))
    task = Captioning(model, parts, chosen)
    decoding = settings.decoding if settings.decoding.min_tokens else allowing_shortest(task, settings.decoding)
    task.captioner, task.settings = replace(model, decoding=decoding), replace(chosen, decoding=decoding)
    return task, corpora


def allowing_shortest(task: Captioning, decoding: Decoding) -> Decoding:
    """Where the search may not stop as early as a training caption does, it invents an ending."""
    shortest, usual = max(1, task.shortest_caption()), min(decoding.min_tokens or _MIN_TOKENS, decoding.max_tokens)
    if shortest < usual:
        logger.info("The shortest training caption has %d token(s), so that is the search's minimum.", shortest)
    return replace(decoding, min_tokens=min(shortest, usual))


def resolved(settings: SettingsT, examples: Sequence[Example], **defaults: Any) -> SettingsT:
    """With the `defaults` where it left a choice open, and with its length for an epoch of these examples."""
    settings = replace(settings, **{name: value for name, value in defaults.items() if getattr(settings, name) is None})
    return with_enough_steps(settings, -(-len(examples) // clips_in_batch(examples, settings.batch_size or 1)))


def _defaults(settings: TrainSettings, clips: int) -> dict[str, Any]:
    defaults = {"batch_size": FitSettings.batch_size, "mixup": 0.0, "masking": 0.0}
    if settings.model.pretrained:
        return defaults | {"learning_rate": 5e-5, "weight_decay": 0.01}
    defaults |= {"learning_rate": 5e-4, "weight_decay": 2.0}
    if None not in (settings.mixup, settings.masking):
        return defaults
    # These help on a few hundred clips, and harm on thousands.
    return defaults | (_FOR_FEW_CLIPS if clips < _MANY_CLIPS else {"weight_decay": 0.1})


def with_lengths(model: CaptionModel, parts: Parts, grows: bool) -> CaptionModel:
    """With the seconds of its long clips, outliers aside, and if it `grows`, with the positions of the longest."""
    if grows:
        longest = min(max(len(each.embeddings()) for each in parts.train), model.network.most_positions)
        model = replace(model, positions=max(model.positions, longest))
    if model.encoder.folder:
        return model
    seconds = [probe(str(each.clip.audio)).seconds for each in parts.train]
    return replace(model, seconds=max(model.seconds or 0, float(np.quantile(seconds, 0.9, method="higher"))))
