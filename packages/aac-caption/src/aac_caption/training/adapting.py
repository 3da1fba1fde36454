"""The model and the clips that adapting starts with: a run or a pretrained captioner, with methods attached."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import petl_methods as petl
import torch
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.training import Placement
from torch import Tensor, nn

from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example
from aac_caption.model.network import AudioToText
from aac_caption.model.whisper import introduce
from aac_caption.runs import Pretrained, as_config, audio_folder_of
from aac_caption.settings import AdaptSettings
from aac_caption.training.growth import with_new_words, with_tokens
from aac_caption.training.parts import Corpora, Parts
from aac_caption.training.replay import Sample, sample_of, with_replay
from aac_caption.training.starts import allowing_shortest, resolved, with_lengths
from aac_caption.training.task import Captioning

_ENCODINGS_BYTES = 1.5e9


def adapting_task(
    base: RunFolder, data: str | Path, settings: AdaptSettings, progress: bool
) -> tuple[Captioning, Corpora]:
    run, placement = base.path, Placement.of(settings.hardware)
    model = CaptionModel.load(base, settings.dropout)
    network = model.network
    settings = replace(settings, method=settings.method or network.default_method)
    methods = petl.parse(str(settings.method))
    in_place = [isinstance(method, petl.Full | petl.Freeze) for method in methods]
    _check(model, run, settings)
    if isinstance(base, Pretrained):
        introduce(base.name)
        model = replace(model, seconds=None)  # Windows will be as long as the new clips.
    encoder = replace(model.encoder, folder=as_config(settings)["embeddings"] or model.encoder.folder)
    if not (settings.audio or encoder.folder):
        settings = replace(settings, audio=audio_folder_of(base, data))
    corpora = Corpora(data, settings, encoder, base)
    if not all(in_place) and (new := [name for name in corpora.tokens if name not in model.tokens]):
        raise InputError(f'{settings.method} cannot learn the new token "{new[0]}". Use `method` full or freeze.')
    parts = corpora.parts(progress=progress, device=placement.device)
    model.check_encoder(parts.train[0].store.width, parts.train[0].store.identity)
    known = sample_of(base, model, progress=progress, device=placement.device)
    corpora.notes += [] if known.train else [_why_no_replay(base)]
    known = known.apart_from(parts)
    if not settings.replay:
        known = replace(known, train=[])

    is_limited = any(isinstance(each, petl.Full) and each.is_limited for each in methods)
    if all(in_place) and settings.new_words and not is_limited:
        model = with_new_words(model, parts.train)
    model = replace(
        with_tokens(model, corpora.tokens),
        encoder=encoder,
        default_token=corpora.default_token or model.default_token,
        base=None if all(in_place) else base,
    )
    # A tuning cannot train the embeddings of positions that the run has never used.
    model = with_lengths(model, parts, grows=all(in_place))
    torch.manual_seed(settings.seed)
    petl.attach(network.tuned, *methods, train=(), example=lambda _: _run_example(model, parts, settings))
    if network.hears_by_encoder and not _is_tuned(network.transformer.get_encoder(), methods):
        parts, known = _encoded_once(network, placement, parts, known)

    # Augmentation is the first run's: what suited its embeddings will suit them again.
    defaults = {name: base.config().get(name) or 0.0 for name in ("mixup", "masking")}
    rate = network.default_rates[settings.epochs is not None][not any(in_place)]
    defaults |= {"weight_decay": 0.01, "batch_size": network.default_batch, "learning_rate": rate}
    settings = resolved(settings, with_replay(parts.train, known.train), **defaults)
    task = Captioning(model, parts, settings, known)
    task.captioner = replace(model, decoding=allowing_shortest(task, model.decoding))
    return task, corpora


def _check(model: CaptionModel, run: Path, settings: AdaptSettings) -> None:
    if model.base is not None:
        raise InputError(f"{run} is a tuning, and tunings do not stack. Adapt {model.base.path}, which it tunes.")
    if settings.embeddings and not model.encoder.folder:
        raise InputError(f"{run} encodes audio itself, with {model.encoder.name}. Leave out `embeddings`.")
    if settings.token != "none" and model.network.prompt:
        raise InputError("a Whisper captioner has no control tokens. Leave out `token`.")


def _why_no_replay(base: RunFolder) -> str:
    cause = "came with none of its training clips" if isinstance(base, Pretrained) else "has lost its first corpus"
    return f"{base.path} {cause}, so they were not practised again, and what it forgot cannot be measured."


def _run_example(model: CaptionModel, parts: Parts, settings: AdaptSettings) -> None:
    """One batch, for methods that start from data."""
    sample = parts.train[:: max(1, len(parts.train) // model.network.most_clips_at_once)]
    task = Captioning(model, Parts(sample, sample, []), replace(settings, hardware=Hardware()))
    model.network(*task.batch(np.arange(len(sample))))


def _is_tuned(encoder: nn.Module, methods: Sequence[object]) -> bool:
    """The weights that methods add are not kept among the encoder's, so those methods are asked."""
    adds = any(getattr(each, "stream", "all") != "decoder" for each in methods if not isinstance(each, petl.Freeze))
    return adds or any(weight.requires_grad for weight in encoder.parameters())


def _encoded_once(network: AudioToText, placement: Placement, parts: Parts, known: Sample) -> tuple[Parts, Sample]:
    """The same clips, which keep the frozen encoder's output, as far as memory allows."""
    kept: dict[tuple[str, int], Tensor] = {}

    def encoded(example: Example) -> Tensor:
        if (key := (example.store.key, example.row)) in kept:
            return kept[key]
        with placement.evaluating(network):
            encoding = network.heard(example.embeddings())
        if len(kept) * encoding.nbytes < _ENCODINGS_BYTES:
            kept[key] = encoding
        return encoding

    def of(clips: Parts | Sample) -> list[list[Example]]:
        return [[replace(each, encoded=encoded) for each in examples] for examples in vars(clips).values()]

    return Parts(*of(parts)), Sample(*of(known))
