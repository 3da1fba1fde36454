"""What comes before a classifier's first training step: the network, its inputs, its start and its recipe."""

import logging
from dataclasses import dataclass, replace

import audiofeat
import numpy as np
import petl_methods as petl
import torch
from petl_methods.experiment.training import Placement, Recipe
from torch import Tensor

from sonar_cls.data.corpora.clips import bounded_clips
from sonar_cls.data.corpora.manifest import Manifest
from sonar_cls.data.splits.splitting import Split
from sonar_cls.models.networks import (
    Network,
    batch_size,
    build_network,
    is_frozen,
)
from sonar_cls.models.pooled_network import PooledNetwork
from sonar_cls.models.stored_rows import PooledEmbeddings, Store
from sonar_cls.models.token_network import FixedNorm, TokenNetwork
from sonar_cls.settings import (
    TrainSettings,
    feature_settings,
    is_pooled,
)
from sonar_cls.training.dead_segments import dead_segments
from sonar_cls.training.folds import cross_validation, validation_fold, validation_note
from sonar_cls.training.labelling import Inputs, Labelling
from sonar_cls.training.readout_fit import fit_readout
from sonar_cls.training.resolving import recipe_of, resolved, with_backbones
from sonar_cls.training.scoring import RunScores, score_classifier
from sonar_cls.training.segments import Segments
from sonar_cls.wording import counted, some

logger = logging.getLogger(__name__)
_STATISTICS_BATCH = 32
# A few are usual: the AudioSet AST was trained with one.
_EMPTY_SHARE = 0.1
_ADAPTIVE_START_SEGMENTS = 32


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to train, with every automatic choice of `settings` filled in.

    Attributes:
        held_out: If the model is already fitted and takes no steps, its logits for `labelling.rows["validation"]`.
        holds_out: Whether it is to be trained in steps all the same.
        notes: Sentences about the model and the segments, for the results.
    """

    settings: TrainSettings
    labelling: Labelling
    recipe: Recipe
    held_out: Tensor | None
    holds_out: bool
    notes: list[str]

    @property
    def model(self) -> Network:
        return self.labelling.model

    @property
    def placement(self) -> Placement:
        return self.labelling.placement

    @property
    def size(self) -> int:
        return len(self.labelling.segments)

    @property
    def steps(self) -> tuple[Labelling, Recipe] | None:
        return (self.labelling, self.recipe) if self.held_out is None or self.holds_out else None

    def scored(self, split: Split) -> RunScores:
        return score_classifier(self.labelling, self.held_out, split, self.settings)


def prepare(
    manifest: Manifest,
    split: Split,
    settings: TrainSettings,
    progress: bool,
    *,
    is_trial: bool = False,
    holds_out: bool = False,
) -> Prepared:
    """`settings` name a method. A trial, being one of many, does not describe itself.

    With `holds_out`, even a frozen readout learns nothing from the validation rows, and is not cross-validated.
    """
    settings = replace(settings, refit=False) if holds_out else settings
    settings, backbones, notes = with_backbones(settings, manifest)
    settings = resolved(settings, manifest, split, backbones)
    torch.manual_seed(settings.seed)
    network, shape = build_network(backbones, len(manifest.classes), settings), feature_settings(settings)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        network.eval()(network.prepare(torch.zeros(1, shape.segment_samples)))  # Refuses a bad length before any work.
    network.train()
    notes += _front_end_notes(network, settings)
    if not is_trial:
        logger.info("%s", _what_it_hears(settings, backbones))
        for note in notes:
            logger.warning("%s", note)

    store = Store(bounded_clips(manifest.entries), settings, Placement.of(settings.hardware), progress)
    start = _pooled_start if isinstance(network, PooledNetwork) else _token_start
    unread = Segments.none_yet(manifest.entries, split.groups, manifest.classes)
    begun = start(network, _Data(store, unread, split, holds_out))  # type: ignore[arg-type]
    recipe = recipe_of(settings, manifest, len(begun.rows["train"]))
    settings = replace(
        settings, batch_size=recipe.batch_size, learning_rate=recipe.learning_rate, penalty=begun.penalty
    )
    for note in () if is_trial else (*begun.segments.notes, *begun.notes):
        logger.info("%s", note)
    if not is_trial and begun.held_out is None:
        logger.info("%s, on %s.", str(petl.summary(network)).partition("\n")[0], store.placement.describe())
    labelling = Labelling(network, begun.inputs, begun.segments, begun.rows, settings)
    return Prepared(
        settings, labelling, recipe, begun.held_out, holds_out, [*notes, *begun.segments.notes, *begun.notes]
    )


@dataclass(frozen=True)
class _Data:
    store: Store
    unread: Segments
    split: Split
    holds_out: bool

    def segments(self, stored: audiofeat.Features | audiofeat.Vectors) -> tuple[Segments, dict[str, np.ndarray]]:
        segments = self.unread.as_stored(stored, feature_settings(self.store.settings).segment_seconds)
        if (is_dead := dead_segments(segments, self.store.settings)).any():
            names = some(dict.fromkeys(segments.entries[index].name for index in segments.entry_index[is_dead]))
            note = f"Left out {counted(int(is_dead.sum()), 'segment')} with no signal, in {names}."
            segments = replace(segments, notes=(*segments.notes, note))
        return segments, segments.rows_by_part(self.split, is_dead)


@dataclass(frozen=True)
class _Start:
    inputs: Inputs
    segments: Segments
    rows: dict[str, np.ndarray]
    penalty: float | None = None
    held_out: Tensor | None = None
    notes: tuple[str, ...] = ()


def _token_start(network: TokenNetwork, data: _Data) -> _Start:
    settings = data.store.settings
    needs_features = isinstance(network.normalise, FixedNorm) or not is_frozen(settings)
    inputs = data.store.inputs(network) if needs_features else data.store.token_embeddings(network)
    segments, rows = data.segments(inputs)
    notes = _hold_out_a_fold(segments, rows, settings.split.seed)
    if isinstance(network.normalise, FixedNorm):
        starts = range(0, len(rows["train"]), _STATISTICS_BATCH)
        network.normalise.fit(inputs[rows["train"][start : start + _STATISTICS_BATCH]] for start in starts)
    _attach(network, inputs, rows["train"], settings)
    network.skip_unused_tokens()
    if needs_features and is_frozen(settings):
        inputs = data.store.token_embeddings(network)
    return _Start(inputs, segments, rows, notes=notes)


def _hold_out_a_fold(segments: Segments, rows: dict[str, np.ndarray], seed: int) -> tuple[str, ...]:
    """Where the split has no validation part, moves some rows there, and says so."""
    if len(rows["validation"]):
        return ()
    learning = rows["train"]
    folds, unit = cross_validation(segments, learning, seed)
    held = validation_fold(segments.targets[learning].numpy() > 0, folds)
    rows["train"], rows["validation"] = learning[~held], learning[held]
    return (validation_note(folds.max() + 1, unit, in_turn=False),)


def _pooled_start(network: PooledNetwork, data: _Data) -> _Start:
    """A tuning starts from the readout that is fitted to its untrained network."""
    settings, placement = data.store.settings, data.store.placement
    is_fitted = is_frozen(settings)
    is_unchanged = all(method.starts_as_identity for method in petl.parse(settings.method))
    embeddings = PooledEmbeddings(data.store, network) if is_fitted or is_unchanged else None
    stored = embeddings.stored if embeddings and is_fitted else data.store.inputs(network)
    inputs: Inputs = embeddings if embeddings and is_fitted else stored
    segments, rows = data.segments(stored)
    learning = np.union1d(rows["train"], rows["validation"])
    _attach(network, inputs, rows["train"], settings)

    folds, unit = cross_validation(segments, learning, settings.split.seed)
    notes: tuple[str, ...]
    if settings.refit or (is_fitted and not data.holds_out and not len(rows["validation"])):
        rows["validation"], validation = learning, None
        notes = (validation_note(folds.max() + 1, unit, in_turn=True),)
    else:
        notes = _hold_out_a_fold(segments, rows, settings.split.seed)
        validation = np.isin(learning, rows["validation"])
    if embeddings is None:
        table, size = (
            torch.zeros(len(segments), len(network.head.mean)),
            batch_size(placement, feature_settings(settings)),
        )
        with placement.evaluating(network):
            for batch in (learning[start : start + size] for start in range(0, len(learning), size)):
                table[batch] = network.embed(inputs[batch].to(placement.device)).cpu()
    vectors = table.__getitem__ if embeddings is None else embeddings.__getitem__
    head, penalty, held_out = fit_readout(
        vectors, segments, learning, folds, validation, settings.penalty, settings.class_weights
    )
    network.head.load_state_dict(head.state_dict())
    return _Start(inputs, segments, rows, penalty, held_out if is_fitted else None, notes)


def _attach(network: Network, inputs: Inputs, training_rows: np.ndarray, settings: TrainSettings) -> None:
    sample = np.random.default_rng(settings.seed).permutation(training_rows)[:_ADAPTIVE_START_SEGMENTS]

    def run_example(network: Network) -> None:
        if isinstance(network, TokenNetwork):
            network.normalise.train()  # An untrained BatchNorm has no statistics but the batch's.
        network(inputs[sample])

    petl.attach(network.cpu(), settings.method, train=network.trained_whole, example=run_example)


def _what_it_hears(settings: TrainSettings, backbones: list[audiofeat.Backbone]) -> str:
    shape = feature_settings(settings)
    speed = backbones[0].sample_rate / shape.sample_rate
    played = f", played at {speed:.3g} times their speed" if is_pooled(settings) and speed != 1 else ""
    top = shape.frequency_range[1]
    return f"The model hears segments of {shape.segment_seconds:g} s, up to {top:,.0f} Hz{played}."


def _front_end_notes(network: Network, settings: TrainSettings) -> list[str]:
    if isinstance(network, PooledNetwork):
        is_lost = settings.level == "keep" and not any(each.keeps_level for each in network.backbones)
        return [
            f"The front end of {settings.backbone} removes the level, so it cannot count. Whisper's keeps it."
        ] * is_lost
    if (empty := network.prepare.empty_bands) <= _EMPTY_SHARE * settings.bands:
        return []
    return [
        f"At {settings.sample_rate:,} Hz, {empty} of the {settings.bands} mel bands are too narrow to hold anything. "
        "Lower `bands`, or leave `method` out, and the sound is slowed down instead."
    ]
