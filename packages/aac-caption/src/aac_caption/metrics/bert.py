"""Running a BERT over captions, for the metrics that use one. This module imports torch."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from transformers import BertConfig, BertModel

from aac_caption.metrics.metric import MetricUnavailableError

_BATCH = 64
_DETECTOR_TOKENS = 64
# Old versions of transformers saved this buffer, and no metric uses the pooler.
_UNUSED = ("embeddings.position_ids", "pooler.")
_DAMAGE = (OSError, ValueError, LookupError, RuntimeError, EOFError, SafetensorError, UnpicklingError)


def sentence_embeddings(folder: Path, sentences: Sequence[str], max_tokens: int) -> np.ndarray:
    """The mean token of each sentence at unit length, as sentence-transformers pools: (sentences, width)."""
    try:
        model = _bert(folder, load_file(folder / "model.safetensors"))
    except _DAMAGE as error:
        raise _unusable(folder, error) from error

    def pool(tokens: Tensor, mask: Tensor) -> Tensor:
        return torch.nn.functional.normalize((tokens * mask[..., None]).sum(dim=1), dim=1)

    return _run(model, folder, sentences, max_tokens, pool)


def error_probabilities(checkpoint: Path, bert_folder: Path, sentences: Sequence[str]) -> np.ndarray:
    """FENSE's probability that each sentence has a fluency error of any kind: (sentences,)."""
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)["state_dict"]
        encoder = {key.removeprefix("encoder."): value for key, value in state.items() if key.startswith("encoder.")}
        model = _bert(bert_folder, encoder)
        # The other outputs are for single kinds of error.
        weight, bias = state["clf.weight"][-1], state["clf.bias"][-1]
    except _DAMAGE as error:
        raise _unusable(checkpoint.parent, error) from error
    plain = [re.sub(r"[^\w\s]", "", sentence.lower()) for sentence in sentences]
    return _run(model, bert_folder, plain, _DETECTOR_TOKENS, lambda tokens, _: (tokens[:, 0] @ weight + bias).sigmoid())


def _bert(folder: Path, weights: dict[str, Tensor]) -> BertModel:
    # On the CPU with its own generator, so that scoring in the middle of training draws none of its random numbers.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        model = BertModel(BertConfig.from_json_file(folder / "config.json"), add_pooling_layer=False)
    model.load_state_dict({key: value for key, value in weights.items() if not key.startswith(_UNUSED)})
    return model.eval()


def _unusable(folder: Path, error: Exception) -> MetricUnavailableError:
    return MetricUnavailableError(
        f"The model in {folder} cannot be loaded ({type(error).__name__}). Delete it and run `aac-caption fetch`."
    )


def _run(
    model: BertModel, folder: Path, sentences: Sequence[str], max_tokens: int, head: Callable[[Tensor, Tensor], Tensor]
) -> np.ndarray:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(max_tokens)
    tokenizer.no_padding()
    ids = {sentence: tokenizer.encode(sentence).ids for sentence in set(sentences)}
    # Each sentence once, beside others of its length: little is padded, and the order of the clips plays no part.
    distinct = sorted(ids, key=lambda sentence: (len(ids[sentence]), sentence))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.nn.Module.to(model, device)
    outputs = []
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), torch.autocast("cpu", enabled=False):
        for start in range(0, len(distinct), _BATCH):
            rows = [torch.tensor(ids[sentence]) for sentence in distinct[start : start + _BATCH]]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
            mask = padded >= 0
            tokens = model(padded.clamp(min=0).to(device), attention_mask=mask.to(device)).last_hidden_state
            outputs.append(head(tokens.cpu(), mask))
    row_of = {sentence: row for row, sentence in enumerate(distinct)}
    return torch.cat(outputs).numpy()[[row_of[sentence] for sentence in sentences]]
