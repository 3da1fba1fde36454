"""Stored tunings that name their pretrained model. To add a set: uv run tests/test_stored_tunings.py NAME

The model is a tiny generated BERT, and the tunings' weights are random.
"""

import json
import sys
from pathlib import Path

import petl_methods as petl
import pytest
import torch
import transformers as hf

STORED = Path(__file__).resolve().with_name("stored")
LABELS = {0: "tug", 1: "ferry", 2: "whale"}
SAVERS = {"saved": petl.save, "pretrained": lambda model, folder: model.save_pretrained(folder)}


def logits(model):
    return model.eval()(torch.tensor([[3, 1, 4, 1, 5]])).logits[0].tolist()


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("release", sorted(path.parent.name for path in STORED.glob("*/named-base")))
def test_one_call_opens_a_stored_tuning_with_its_model_and_labels(release, saver):
    model = petl.from_pretrained(hf.AutoModelForSequenceClassification, STORED / release / saver)
    assert model.config.id2label == LABELS
    assert logits(model) == pytest.approx(json.loads((STORED / release / "logits.json").read_bytes()), abs=1e-5)


if __name__ == "__main__":
    (folder := STORED / sys.argv[1]).mkdir(exist_ok=True)
    (base := folder / "named-base").mkdir()
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    hf.BertModel(hf.BertConfig(vocab_size=8, max_position_embeddings=8, **sizes)).save_pretrained(base)
    tuned = hf.AutoModelForSequenceClassification.from_pretrained(base, id2label=LABELS)
    petl.attach(tuned, "hpt:bins=4+lora:rank=2")
    for parameter in filter(lambda tensor: tensor.requires_grad, tuned.parameters()):
        parameter.data += torch.randn_like(parameter)
    for name, save in SAVERS.items():
        save(tuned, folder / name)
    (folder / "logits.json").write_text(json.dumps(logits(tuned)))
