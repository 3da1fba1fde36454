import dataclasses
import os
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch
from aac_caption import score_captions
from aac_caption.metrics import METRICS, fluency, similarity
from aac_caption.metrics.bert import error_probabilities
from aac_caption.metrics.metric import Measurement, Metric
from aac_caption.metrics.tools import Bundle
from transformers import BertConfig, BertModel, BertTokenizer

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "and", "dog", "barks", "rain", "falls", ",", "."]
CANDIDATES = ["A dog, barks.", "rain falls and", "a a a", "dog " * 70 + "rain " * 30]
PLAIN = ["a dog barks", *CANDIDATES[1:]]
REFERENCES = [["a dog barks", "dog"], ["rain falls."], ["rain", "a dog and rain", "a"], ["a dog"]]


@pytest.fixture
def generated(tmp_path, monkeypatch):
    """Tiny random models in the official formats, and what transformers' own classes compute with them."""
    monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(tmp_path))
    monkeypatch.setattr(Bundle, "problem", lambda bundle: None)
    torch.manual_seed(0)
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)})
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = BertConfig(vocab_size=len(WORDS), initializer_range=0.5, **sizes)
    sentence_model, encoder, head = BertModel(config).eval(), BertModel(config).eval(), torch.nn.Linear(16, 6)
    sentence_model.save_pretrained(similarity.TINYBERT.folder)
    config.save_pretrained(fluency.BERT.folder)
    for bundle in (similarity.TINYBERT, fluency.BERT):
        tokenizer.save_pretrained(bundle.folder)

    def embed(text):
        return sentence_model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(dim=0)

    with torch.no_grad():
        batch = tokenizer(PLAIN, truncation=True, padding="max_length", max_length=64, return_tensors="pt")
        first_tokens = encoder(**batch).last_hidden_state[:, 0]
        # Puts the threshold between the second and the third highest.
        head.bias[-1] += np.log(9) - head(first_tokens)[:, -1].sort().values[1:3].mean()
        probabilities = head(first_tokens).sigmoid()[:, -1].numpy()
        cosines = [
            np.mean([torch.cosine_similarity(embed(candidate), embed(text), dim=0).item() for text in references])
            for candidate, references in zip(CANDIDATES, REFERENCES, strict=True)
        ]
    state = torch.nn.ModuleDict({"encoder": encoder, "clf": head}).state_dict()
    state["encoder.embeddings.position_ids"] = torch.arange(512)[None]
    fluency.DETECTOR.folder.mkdir()
    torch.save({"model_type": "bert-base-uncased", "num_classes": 6, "state_dict": state}, fluency.DETECTOR.files[0])
    return np.array(cosines), probabilities


def test_fense_and_spider_fl_keep_a_tenth_where_the_last_sigmoid_exceeds_the_threshold(generated, monkeypatch):
    cosines, probabilities = generated
    found = error_probabilities(fluency.DETECTOR.files[0], fluency.BERT.folder, CANDIDATES)
    np.testing.assert_allclose(found, probabilities, atol=1e-5)
    spider = np.array([0.1, 0.2, 0.3, 0.4])
    monkeypatch.setitem(METRICS, "spider", Metric("spider", lambda captions: Measurement.mean(spider)))
    scores = score_captions(CANDIDATES, REFERENCES, "sbert_sim,fluency_errors,fense,spider_fl")
    kept = 1 - 0.9 * (probabilities > 0.9)
    assert scores.corpus["fluency_errors"] == 0.5
    np.testing.assert_allclose(scores.per_clip["sbert_sim"], cosines, atol=1e-5)
    np.testing.assert_allclose(scores.per_clip["fense"], cosines * kept, atol=1e-5)
    np.testing.assert_allclose(scores.per_clip["spider_fl"], spider * kept)


def test_scoring_inside_a_training_step_is_unchanged_and_draws_no_random_numbers(generated):
    state = torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16):
        scores = score_captions(CANDIDATES, REFERENCES, "sbert_sim")
    np.testing.assert_allclose(scores.per_clip["sbert_sim"], generated[0], atol=1e-5)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "damage",
    [
        lambda checkpoint: checkpoint | {"note": PurePosixPath("needs a class to be unpickled")},
        lambda checkpoint: checkpoint | {"state_dict": dict(list(checkpoint["state_dict"].items())[1:])},
    ],
)
def test_a_checkpoint_with_objects_or_without_a_tensor_is_refused(damage, generated):
    file = fluency.DETECTOR.files[0]
    torch.save(damage(torch.load(file, weights_only=True)), file)
    scores = score_captions(CANDIDATES, REFERENCES, "sbert_sim,fense")
    assert list(scores.corpus) == ["sbert_sim"]
    assert "cannot be loaded" in scores.unavailable["fense"]


def test_minilm_gives_its_own_figure_under_its_own_name(golden, fetched, monkeypatch):
    fetched("minilm_sim")
    absent = Bundle("absent", {"model": None}, print)
    monkeypatch.setitem(METRICS, "sbert_sim", dataclasses.replace(METRICS["sbert_sim"], tools=(absent,)))
    scores = score_captions(golden.candidates, golden.references, "minilm_sim,sbert_sim,fense")
    assert scores.corpus == {"minilm_sim": pytest.approx(0.481905, abs=2e-6)}
    assert list(scores.unavailable) == ["sbert_sim", "fense"]
