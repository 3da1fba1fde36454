"""Captioning as the shared training loop sees it: batches, a loss and validation. An item is a clip."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.training import Recipe, map_batches
from torch import Tensor

from aac_caption.metrics.accumulating import CaptionMetric
from aac_caption.model.batches import Batch, batch_of, caption_row, in_bucket
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example, caption_batch, clips_at_once
from aac_caption.settings import MAX_CAPTION_TOKENS, FitSettings
from aac_caption.training.augment import masked, mixed
from aac_caption.training.parts import Parts, clips_in_batch
from aac_caption.training.replay import Sample, with_replay


class Captioning:
    """`known` is the sample of the run that is being adapted. Its training clips are practised with the new ones."""

    def __init__(
        self, captioner: CaptionModel, parts: Parts, settings: FitSettings, known: Sample | None = None
    ) -> None:
        self.captioner, self.parts, self.settings, self.known = captioner, parts, settings, known or Sample()
        self.model = network = captioner.network
        self.examples = with_replay(parts.train, self.known.train)
        self.items = len(self.examples)
        self.rows, self.validation_rows = self._rows(self.examples), self._rows(parts.validation)
        self.lengths = np.array([row.shape[1] for row in self.rows])
        self.mean = network.mean.clone()
        if settings.hardware.gradient_checkpointing:
            inner = network.transformer
            # transformers has renamed the switch.
            getattr(inner, "activation_checkpointing_enable", inner.gradient_checkpointing_enable)(
                {"use_reentrant": False}
            )

    def _rows(self, examples: Sequence[Example]) -> list[np.ndarray]:
        encoded = iter(self.captioner.token_ids([caption for each in examples for caption in each.clip.captions]))
        rows = []
        for each in examples:
            start = self.captioner.start_id(each.token)
            captions = [[start, *next(encoded)] for _ in each.clip.captions]
            if (tokens := max(map(len, captions)) - 2) > MAX_CAPTION_TOKENS:
                raise InputError(
                    f"a caption of {each.clip.name!r} has {tokens:,} tokens, and the limit is {MAX_CAPTION_TOKENS}. "
                    "Shorten it."
                )
            rows.append(caption_row(captions))
        return rows

    def shortest_caption(self) -> int:
        """Of training, in tokens, without the two that start and end it."""
        return min(int(np.bincount(np.cumsum(places == 0))[1:].min()) for _, places, _ in self.rows) - 1

    def _batch(self, examples: Sequence[Example], rows: Sequence[np.ndarray], indices: np.ndarray) -> Batch:
        embeddings = [examples[index].inputs() for index in indices]
        return batch_of(embeddings, [rows[index] for index in indices], self.captioner.positions)

    def weight(self, indices: np.ndarray) -> float:
        return float(self.lengths[indices].sum())

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        batch = self._batch(self.examples, self.rows, indices)
        if self.settings.mixup:
            batch = batch._replace(embeddings=mixed(batch.embeddings, batch.audio_mask, self.settings.mixup))
        if share := self.settings.masking:
            batch = batch._replace(embeddings=masked(batch.embeddings, batch.audio_mask, share, self.mean))
        if self.settings.hardware.compile == "graphs":
            # Encodings all have one length already.
            positions = batch.audio_mask.shape[1] if self.examples[0].encoded else self.captioner.positions
            batch = in_bucket(batch, positions, int(self.lengths.max()))
        return tuple(batch)

    def loss(self, *batch: Tensor) -> Tensor:
        return self.model(*batch, label_smoothing=self.settings.label_smoothing)

    def validate(self) -> dict[str, float]:
        """The loss is per token and without smoothing, so that it compares across settings."""
        examples, rows = self.parts.validation, self.validation_rows

        def loss(indices: np.ndarray) -> float:
            batch = self._batch(examples, rows, indices)
            return self.model(*(tensor.to(self.model.words.device) for tensor in batch)).item()

        size = clips_in_batch(examples, (self.settings.batch_size or 1) / self.settings.hardware.accumulate)
        scores = {"loss": sum(map_batches(np.arange(len(rows)), size, loss)) / sum(row.shape[1] for row in rows)}
        return scores | ({"cider_d": self.validation_cider_d()} if self.settings.select == "cider_d" else {})

    def validation_cider_d(self) -> float:
        """Of the likeliest beams: draws would take longer than an epoch."""
        examples, device = self.parts.validation, self.model.words.device
        captioner = replace(self.captioner, decoding=replace(self.captioner.decoding, draws=0))
        metric = CaptionMetric("cider_d").to(device)

        def add(indices: np.ndarray) -> None:
            batch = [examples[index] for index in indices]
            metric.update(caption_batch(captioner, batch), [each.clip.captions for each in batch], indices.tolist())

        map_batches(np.arange(len(examples)), clips_at_once(captioner, device), add)
        return metric.compute().item()

    def recipe(self) -> Recipe:
        settings = self.settings
        shared = ("epochs", "learning_rate", "weight_decay", "clip_norm", "select", "validate_every", "seed")
        return Recipe(
            **{name: getattr(settings, name) for name in shared},
            # A `Plateau` lowers the rate, and keeps its own patience.
            schedule="constant" if settings.schedule == "plateau" else settings.schedule,
            patience=None if settings.schedule == "plateau" else settings.patience,
            batch_size=clips_in_batch(self.examples, settings.batch_size or 1),
            decay_vectors=False,
            warmup=0.05 if settings.schedule == "cosine" else 0.0,
            stop_on=settings.select,
        )
