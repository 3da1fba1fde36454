"""The two ways in which a run starts: as a new captioner, or from one that exists."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import petl_methods as petl
import torch
from audiofeat import EncoderSettings
from petl_methods import InputError

from aac_caption.corpora import read_corpus
from aac_caption.model.bart import new_bart, resolved_architecture
from aac_caption.model.caption_model import CaptionModel, control_token
from aac_caption.model.network import Network
from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.runs import run_folder
from aac_caption.settings import AdaptSettings, FitSettings, TrainSettings
from aac_caption.training.examples import Parts
from aac_caption.training.run import TrainingRun
from aac_caption.training.task import Captioning

SettingsT = TypeVar("SettingsT", bound=FitSettings)
_ADAPTIVE_START_CLIPS = 256


def train(
    data: str | Path,
    out: str | Path,
    settings: TrainSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Trains a captioner on `data`, tests its best checkpoint, and returns the contents of `out`/metrics.json.

    Args:
        data: Clotho, AudioCaps or a CSV of files and captions.
        out: The run folder. An unfinished run there with the same settings is resumed.
        settings: How to train.
        test: False leaves the test split unseen, for tuning settings.
        overwrite: Replace the run that is in `out`, and the tunings inside it.
        progress: Show progress bars.
    """
    settings = settings or TrainSettings()
    training = TrainingRun(run_folder(out), settings, {"data": data}, test, overwrite, progress)
    encoder = EncoderSettings(**training.asked["encoder"])
    corpora = training.read(data, encoder)
    tokenizer = build_tokenizer(
        settings.tokenizer,
        *corpora.manifests,
        *(read_corpus(path, audio=False) for path in settings.vocabulary),
        pretrained=settings.model.pretrained or "facebook/bart-base",
        control_tokens=[control_token(name) for name in corpora.tokens],
    )
    torch.manual_seed(settings.seed)
    bart = new_bart(settings.model, tokenizer, settings.dropout)
    parts = training.embed(corpora)
    store = parts.train[0].store
    torch.manual_seed(settings.seed)  # Loading an encoder may draw random numbers.
    network = Network(bart, store.width)
    if settings.model.standardise:
        network.standardise_by(each.embeddings() for each in parts.train)
    facts = _positions(parts, network), settings.decoding, tuple(corpora.tokens), corpora.default_token
    model = CaptionModel(network, tokenizer, encoder, store.identity, *facts)
    from_scratch = settings.model.pretrained is None
    resolved = _with_rates(settings, 5e-4 if from_scratch else 5e-5, 2.0 if from_scratch else 0.01)
    return training.run(
        model, corpora, parts, replace(resolved, model=resolved_architecture(settings.model, bart.config))
    )


def adapt(
    run: str | Path,
    data: str | Path,
    out: str | Path,
    settings: AdaptSettings | None = None,
    *,
    test: bool = True,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Continues the finished `run` on `data` or a domain of it. The other arguments and the result are `train`'s.

    `full` and `freeze` write a whole model to `out`. Any other method writes only its own weights, and needs `run`.
    The result's `before` has the test scores of `run` itself.
    """
    settings, base = settings or AdaptSettings(), run_folder(run).path
    if base.resolve().is_relative_to(run_folder(out).path.resolve()):
        raise InputError(f"{out} would replace the run that is being adapted. Choose another --out.")
    training = TrainingRun(run_folder(out), settings, {"run": run, "data": data}, test, overwrite, progress)
    methods = petl.parse(settings.method)
    is_whole = all(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    model = CaptionModel.load(base, settings.dropout)
    if model.base is not None:
        raise InputError(f"{run} is a tuning, and tunings do not stack. Adapt {model.base}, which it tunes.")
    if settings.embeddings and not model.encoder.folder:
        raise InputError(f"{run} encodes audio itself, with {model.encoder.name}. Leave out --embeddings.")
    encoder = replace(model.encoder, folder=training.asked["embeddings"] or model.encoder.folder)
    corpora = training.read(data, encoder)
    if not is_whole and (new := [name for name in corpora.tokens if name not in model.tokens]):
        raise InputError(f'{settings.method} cannot learn the new token "{new[0]}". Use --method full or freeze.')
    parts = training.embed(corpora)
    model.check_encoder(parts.train[0].store.width, parts.train[0].store.identity)
    model = replace(
        model.with_tokens(corpora.tokens),
        encoder=encoder,
        # A tuning cannot train the embeddings of positions that the run has never used.
        positions=max(model.positions, _positions(parts, model.network)) if is_whole else model.positions,
        default_token=corpora.default_token or model.default_token,
        base=None if is_whole else base,
    )

    def run_example(network: Network) -> None:
        sample = parts.train[:: max(1, len(parts.train) // _ADAPTIVE_START_CLIPS)]
        network(*Captioning(model, Parts(sample, sample, []), settings).batch(np.arange(len(sample))))

    torch.manual_seed(settings.seed)
    petl.attach(model.network, *methods, train=(), example=run_example)
    trains_bart = any(isinstance(method, petl.Full | petl.Freeze) for method in methods)
    return training.run(model, corpora, parts, _with_rates(settings, 1e-4 if trains_bart else 1e-3, 0.01), base)


def _with_rates(settings: SettingsT, learning_rate: float, weight_decay: float) -> SettingsT:
    decay = weight_decay if settings.weight_decay is None else settings.weight_decay
    return replace(settings, learning_rate=settings.learning_rate or learning_rate, weight_decay=decay)


def _positions(parts: Parts, network: Network) -> int:
    longest = max(len(each.embeddings()) for each in parts.train)
    return min(longest, network.bart.config.max_position_embeddings)
