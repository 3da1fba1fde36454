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


class Captioning:
    def __init__(self, captioner: CaptionModel, parts: Parts, settings: FitSettings) -> None:
        self.captioner, self.parts, self.settings = captioner, parts, settings
        self.model = captioner.network
        self.items = len(parts.train)
        self.rows, self.validation_rows = self._rows(parts.train), self._rows(parts.validation)
        self.lengths = np.array([row.shape[1] for row in self.rows])
        self.mean = self.model.mean.clone()
        if settings.hardware.gradient_checkpointing:
            bart = self.model.bart  # transformers has renamed the switch.
            getattr(bart, "activation_checkpointing_enable", bart.gradient_checkpointing_enable)(
                {"use_reentrant": False}
            )

    def _rows(self, examples: Sequence[Example]) -> list[np.ndarray]:
        texts = [caption for each in examples for caption in each.clip.captions]
        encoded = iter(self.captioner.tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"])
        rows = []
        for each in examples:
            start = self.captioner.start_id(each.token)
            captions = [[start, *next(encoded)[1:]] for _ in each.clip.captions]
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
        embeddings = [examples[index].embeddings() for index in indices]
        return batch_of(embeddings, [rows[index] for index in indices], self.captioner.positions)

    def weight(self, indices: np.ndarray) -> float:
        return float(self.lengths[indices].sum())

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        batch = self._batch(self.parts.train, self.rows, indices)
        if self.settings.mixup:
            batch = batch._replace(embeddings=mixed(batch.embeddings, batch.audio_mask, self.settings.mixup))
        if share := self.settings.masking:
            batch = batch._replace(embeddings=masked(batch.embeddings, batch.audio_mask, share, self.mean))
        if self.settings.hardware.compile == "graphs":
            batch = in_bucket(batch, self.captioner.positions, int(self.lengths.max()))
        return tuple(batch)

    def loss(self, *batch: Tensor) -> Tensor:
        return self.model(*batch, label_smoothing=self.settings.label_smoothing)

    def validate(self) -> dict[str, float]:
        """The loss is per token and without smoothing, so that it compares across settings."""
        examples, rows = self.parts.validation, self.validation_rows

        def loss(indices: np.ndarray) -> float:
            batch = self._batch(examples, rows, indices)
            return self.model(*(tensor.to(self.model.mean.device) for tensor in batch)).item()

        size = clips_in_batch(examples, self.settings.batch_size / self.settings.hardware.accumulate)
        scores = {"loss": sum(map_batches(np.arange(len(rows)), size, loss)) / sum(row.shape[1] for row in rows)}
        return scores | ({"cider_d": self.validation_cider_d()} if self.settings.select == "cider_d" else {})

    def validation_cider_d(self) -> float:
        """Of the likeliest beams: draws would take longer than an epoch."""
        examples, device = self.parts.validation, self.model.mean.device
        captioner = replace(self.captioner, decoding=replace(self.captioner.decoding, draws=0))
        metric = CaptionMetric("cider_d").to(device)

        def add(indices: np.ndarray) -> None:
            batch = [examples[index] for index in indices]
            metric.update(caption_batch(captioner, batch), [each.clip.captions for each in batch], indices.tolist())

        map_batches(np.arange(len(examples)), clips_at_once(captioner.decoding, device), add)
        return metric.compute().item()

    def recipe(self) -> Recipe:
        settings = self.settings
        shared = ("epochs", "learning_rate", "weight_decay", "schedule", "clip_norm", "select", "patience")
        return Recipe(
            **{name: getattr(settings, name) for name in (*shared, "validate_every", "seed")},
            batch_size=clips_in_batch(self.parts.train, settings.batch_size),
            decay_vectors=False,
            warmup=0.05 if settings.schedule == "cosine" else 0.0,
            stop_on=settings.select,
        )
