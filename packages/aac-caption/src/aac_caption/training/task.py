"""Captioning as the shared training loop sees it: batches, a loss and validation. An item is a clip."""

from collections.abc import Sequence

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.training import map_batches
from torch import Tensor

from aac_caption.metrics.scoring import score_captions
from aac_caption.model.batches import Batch, batch_of, caption_row
from aac_caption.model.caption_model import CaptionModel
from aac_caption.settings import MAX_CAPTION_TOKENS, FitSettings
from aac_caption.training.augment import masked, mixed
from aac_caption.training.evaluation import caption_examples
from aac_caption.training.examples import Example, Parts


class Captioning:
    def __init__(self, captioner: CaptionModel, parts: Parts, settings: FitSettings) -> None:
        self.captioner, self.parts, self.settings = captioner, parts, settings
        self.model = captioner.network
        self.items = len(parts.train)
        self.rows, self.validation_rows = self._rows(parts.train), self._rows(parts.validation)
        self.lengths = np.array([row.shape[1] for row in self.rows])
        self.mean = self.model.mean.clone()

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

    def clips_in_batch(self, examples: Sequence[Example], pieces: int = 1) -> int:
        """How many of these clips have about `batch_size` captions, or one of that many `pieces` of it."""
        captions = sum(len(each.clip.captions) for each in examples)
        return max(1, round(self.settings.batch_size / pieces * len(examples) / captions))

    def _batch(self, examples: Sequence[Example], rows: Sequence[np.ndarray], indices: np.ndarray) -> Batch:
        embeddings = [examples[index].embeddings() for index in indices]
        return batch_of(embeddings, [rows[index] for index in indices], self.captioner.positions)

    def weight(self, indices: np.ndarray) -> float:
        return float(self.lengths[indices].sum())

    def batch(self, indices: np.ndarray) -> tuple[Tensor, ...]:
        embeddings, audio_mask, *rest = self._batch(self.parts.train, self.rows, indices)
        if self.settings.mixup:
            embeddings = mixed(embeddings, audio_mask, self.settings.mixup)
        if self.settings.masking:
            embeddings = masked(embeddings, audio_mask, self.settings.masking, self.mean)
        return embeddings, audio_mask, *rest

    def loss(self, *batch: Tensor) -> Tensor:
        return self.model(*batch, label_smoothing=self.settings.label_smoothing)

    def validate(self) -> dict[str, float]:
        """The loss is per token and without smoothing, so that it compares across settings."""
        examples, rows = self.parts.validation, self.validation_rows

        def loss(indices: np.ndarray) -> float:
            batch = self._batch(examples, rows, indices)
            return self.model(*(tensor.to(self.model.mean.device) for tensor in batch)).item()

        size = self.clips_in_batch(examples, self.settings.hardware.accumulate)
        scores = {"loss": sum(map_batches(np.arange(len(rows)), size, loss)) / sum(row.shape[1] for row in rows)}
        return scores | ({"cider_d": self.validation_cider_d()} if self.settings.select == "cider_d" else {})

    def validation_cider_d(self) -> float:
        references = [each.clip.captions for each in self.parts.validation]
        captions = caption_examples(self.captioner, self.parts.validation)
        return score_captions(captions, references, "cider_d").corpus["cider_d"]
