"""The mean cosine between the sentence embeddings of a candidate and its references.

`sbert_sim` is the published SentenceBERT score. `minilm_sim` is the same formula on another model, so it has its
own name and stands in for the other nowhere.
"""

from functools import partial
from itertools import chain

import numpy as np

from aac_caption.metrics.downloads import from_hub
from aac_caption.metrics.metric import Captions, Measurement, Metric
from aac_caption.metrics.tools import Bundle, pinned

_FILES = ("config.json", "model.safetensors", "tokenizer.json")

TINYBERT = Bundle(
    "paraphrase-TinyBERT-L6-v2",
    dict.fromkeys(_FILES),
    partial(from_hub, "sentence-transformers/paraphrase-TinyBERT-L6-v2", _FILES, None),
)
MINILM = Bundle(
    "all-MiniLM-L6-v2",
    pinned("all-MiniLM-L6-v2"),
    partial(from_hub, "sentence-transformers/all-MiniLM-L6-v2", _FILES, "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
)


def similarity(captions: Captions, *, model: Bundle, max_tokens: int) -> Measurement:
    from aac_caption.metrics.bert import sentence_embeddings

    clips = len(captions.candidates)
    sentences = [*captions.candidates, *chain.from_iterable(captions.references)]
    embeddings = sentence_embeddings(model.folder, sentences, max_tokens)
    counts = [len(references) for references in captions.references]
    clip_of = np.repeat(np.arange(clips), counts)
    cosines = np.einsum("ij,ij->i", embeddings[clip_of], embeddings[clips:])
    return Measurement.mean(np.bincount(clip_of, cosines) / counts)


METRICS = [
    Metric("sbert_sim", partial(similarity, model=TINYBERT, max_tokens=128), tools=(TINYBERT,)),
    Metric("minilm_sim", partial(similarity, model=MINILM, max_tokens=256), tools=(MINILM,)),
]
