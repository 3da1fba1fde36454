"""What training and search need of a network, and BART reading audio embeddings in place of text.

The decoder is given one row per clip, with a mask that says which tokens see which. In training the row holds all the
clip's captions, and in beam search all its beams, so the encoder and the cross-attention's keys run once per clip.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from petl_methods import InputError
from petl_methods.experiment.files import record_written, replacing
from petl_methods.experiment.settings import one_line
from torch import Tensor, nn
from transformers import BartModel, Cache, PreTrainedModel

WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer"
# A feature that barely varies in training must not be blown up when it does vary.
_SMALLEST_DEVIATION = 0.1


class AudioToText(nn.Module):
    """An encoder and a decoder. Of its tokens, the last `control_tokens` start captions and are never said."""

    control_tokens = 0
    # A prompt ends with the token that starts every caption. Its network has a fixed vocabulary, and cannot draw.
    prompt: Sequence[int] = ()
    # The tokens that it must not say, if they are not just those added to the tokenizer.
    banned: Sequence[int] = ()
    most_seconds, most_clips_at_once = math.inf, 256
    most_positions: int
    embedding_width: int
    hears_by_encoder, positions_per_row = False, 1
    # What stands in for a masked feature.
    mean: Tensor
    # Adapting's defaults. The rates are for its own weights and for added ones, with no set length and then with one:
    # a rate that is too high is safe only where it is lowered as soon as it does harm.
    default_method, default_batch, default_rates = "full", 40, ((5e-4, 1e-2), (1e-4, 1e-3))

    @property
    def transformer(self) -> Any:
        return next(each for each in self.children() if isinstance(each, PreTrainedModel))

    def heard(self, embeddings: Tensor) -> Tensor:
        """One clip's (positions, width) -> rows of features of its sound. `encode` takes these too."""
        return embeddings

    def summary(self, inputs: Tensor, positions: int) -> Tensor:
        """The mean and then the deviation over time of what is heard in a clip of so many embeddings."""
        rows = self.heard(inputs)[: math.ceil(positions / self.positions_per_row)]
        return torch.cat([rows.mean(0), rows.std(0, correction=0)])

    def save(self, tokenizer: Any, folder: Path) -> dict[str, Any]:
        """Writes the weights and the tokenizer in a run's folder. Returns what its card must say to open them."""
        raise NotImplementedError

    @property
    def tuned(self) -> nn.Module:
        """What tuning methods attach to."""
        return self

    @property
    def words(self) -> Tensor:
        """The output layer, (tokens, width)."""
        raise NotImplementedError

    def encode(self, embeddings: Tensor, audio_mask: Tensor) -> Tensor:
        """(clips, positions, width), and `audio_mask` (clips, positions) false at padding -> what `decode` reads."""
        raise NotImplementedError

    def decode(
        self,
        tokens: Tensor,
        places: Tensor,
        token_mask: Tensor,
        memory: Tensor,
        audio_mask: Tensor,
        cache: Cache | None = None,
    ) -> Tensor:
        """The last hidden state of each token, (clips, n, width).

        Args:
            tokens: (clips, n)
            places: Each token's position in its own caption, (clips, n).
            token_mask: Which tokens each attends to, (clips, n, cached + n).
            memory: What `encode` gave.
            audio_mask: What `encode` was given.
            cache: The keys and values of earlier calls. It grows by this call's.
        """
        raise NotImplementedError

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.words)

    def forward(
        self,
        embeddings: Tensor,
        audio_mask: Tensor,
        tokens: Tensor,
        places: Tensor,
        real: Tensor,
        targets: Tensor,
        weights: Tensor,
        label_smoothing: float = 0.0,
    ) -> Tensor:
        """The loss of a `Batch`, summed over its real tokens by their weights."""
        index = torch.arange(tokens.shape[1], device=tokens.device)
        token_mask = (index <= index[:, None]) & (index >= (index - places)[..., None])
        hidden = self.decode(tokens, places, token_mask, self.encode(embeddings, audio_mask), audio_mask)
        hidden = hidden.flatten(0, 1).index_select(0, real)
        losses = F.cross_entropy(self.logits(hidden).float(), targets, reduction="none")
        if label_smoothing:
            # Smoothing adds the target's logit less the mean logit, which needs no further pass over all the logits.
            words = self.words
            losses = losses + label_smoothing * (hidden * (F.embedding(targets, words) - words.mean(0))).sum(1)
        return (losses * weights).sum()


class Network(AudioToText):
    scale: Tensor

    def __init__(self, bart: BartModel, embedding_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(embedding_width))
        self.register_buffer("scale", torch.ones(embedding_width))
        config: Any = bart.config
        self.project = nn.Linear(embedding_width, config.d_model)
        nn.init.normal_(self.project.weight, std=config.init_std)
        nn.init.zeros_(self.project.bias)
        self.bart, self.most_positions, self.embedding_width = bart, config.max_position_embeddings, embedding_width

    @property
    def words(self) -> Tensor:
        """The token embeddings without the control tokens, which come last.

        As outputs that are never right, those would all be pushed the same way, and they are there to differ.
        """
        weight = self.bart.shared.weight
        return weight[: -self.control_tokens] if self.control_tokens else weight

    def save(self, tokenizer: Any, folder: Path) -> dict[str, Any]:
        # Tied tensors are listed once.
        tensors = dict(self.named_parameters()) | {"mean": self.mean, "scale": self.scale}
        with replacing(folder / WEIGHTS) as temporary:
            temporary.write_bytes(safetensors.torch.save({key: each.cpu() for key, each in tensors.items()}))
        try:
            record_written(*tokenizer.save_pretrained(folder / TOKENIZER))
        except Exception as error:  # The tokenizers library has no narrower type for a failed write.
            raise InputError(f"{folder / TOKENIZER} could not be written: {one_line(error)}") from error
        return {"bart": self.bart.config.to_diff_dict()}

    def scale_weights_to_width(self) -> None:
        """Draws the weights again, so that a layer passes on a signal of the size that it gets, whatever its width.

        With BART's deviation of 0.02, little of the audio gets through a narrow model, and it learns to ignore it.
        """
        for name, layer in self.bart.named_modules():
            if isinstance(layer, nn.Linear):
                adds_to_residual = name.endswith(("fc2", "out_proj"))
                nn.init.normal_(layer.weight, std=layer.in_features**-0.5 / (2 if adds_to_residual else 1))
        word = 0.9 * self.project.out_features**-0.5
        nn.init.normal_(self.bart.shared.weight, std=word)
        nn.init.normal_(self.project.weight, std=5 * word)

    def standardise_by(self, embeddings: Iterable[Tensor]) -> None:
        """Makes these (positions, width) embeddings centred and about 1 long: projected, as large as a word's."""
        count, sums = 0, torch.zeros(2, len(self.mean), dtype=torch.float64)
        for rows in map(Tensor.double, embeddings):
            count += len(rows)
            sums += torch.stack([rows.sum(0), rows.square().sum(0)])
        mean, square = sums / count
        deviation = (square - mean**2).clamp(min=0).sqrt()
        deviation = deviation.clamp(min=_SMALLEST_DEVIATION * float(deviation.mean()) or 1.0)
        self.mean.copy_(mean)
        self.scale.copy_(1 / (deviation * len(mean) ** 0.5))

    def encode(self, embeddings: Tensor, audio_mask: Tensor) -> Tensor:
        projected = self.project((embeddings - self.mean) * self.scale)
        return self.bart.encoder(inputs_embeds=projected, attention_mask=audio_mask[:, None, None]).last_hidden_state

    def decode(
        self,
        tokens: Tensor,
        places: Tensor,
        token_mask: Tensor,
        memory: Tensor,
        audio_mask: Tensor,
        cache: Cache | None = None,
    ) -> Tensor:
        decoder: Any = self.bart.decoder
        positions = decoder.embed_positions
        hidden = decoder.embed_tokens(tokens) + F.embedding(places + positions.offset, positions.weight)
        hidden = F.dropout(decoder.layernorm_embedding(hidden), decoder.dropout, self.training)
        for layer in decoder.layers:
            # By position, since transformers has renamed the cache's argument.
            hidden = layer(hidden, token_mask[:, None], memory, audio_mask[:, None, None], cache)
        return hidden
