"""One call opens a tuning with its pretrained model, whoever saved it."""

import json
import shutil
from pathlib import Path

import petl_methods as petl
import pytest
import torch
import transformers as hf
from families import config_of, outputs
from hypothesis import given, settings
from hypothesis import strategies as st
from own_transformer import OwnModel, tuned
from petl_methods.storage.base_model import BaseModel
from safetensors.torch import load_file
from tiny_transformers import logits, tiny

CLASSIFIER = hf.AutoModelForSequenceClassification
COMMIT = "0123456789" * 4


@pytest.fixture
def base(tmp_path):
    tiny("bert").save_pretrained(tmp_path / "project/models/bert")
    return tmp_path / "project/models/bert"


@pytest.fixture
def saved(base):
    petl.save(tuned(CLASSIFIER.from_pretrained(base), "lora"), base.parents[1] / "runs/first")
    return base.parents[1] / "runs/first"


def edit_base(folder, **changes):
    manifest = json.loads((folder / "tuning.json").read_text())
    manifest["base"] |= changes
    (folder / "tuning.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("name", "kind", "changes"),
    [
        ("distilbert", CLASSIFIER, {"id2label": {0: "Orca (T049/A)", 1: "émeu", 2: "ship"}, "activation": "relu"}),
        ("gpt2", hf.GPT2LMHeadModel, {"dtype": torch.bfloat16}),
        ("wav2vec2", hf.AutoModelForAudioClassification, {"use_weighted_layer_sum": True, "num_labels": 5}),
        ("clip", hf.AutoModel, {"vision_config": {"layer_norm_eps": 0.5}}),
    ],
)
def test_a_model_comes_back_with_its_labels_sizes_and_settings(tmp_path, name, kind, changes):
    hf.AutoModel.from_config(config_of(name)).save_pretrained(tmp_path / "base")
    model = kind.from_pretrained(tmp_path / "base", **changes)
    if name == "gpt2":
        model.resize_token_embeddings(23, mean_resizing=False)
    petl.save(tuned(model, "lora+adapter"), tmp_path / "tuning")
    opened = petl.from_pretrained(kind, tmp_path / "tuning")
    assert (opened.config.id2label, opened.dtype, opened.training) == (model.config.id2label, model.dtype, False)
    assert torch.equal(outputs(name, opened), outputs(name, model))
    assert petl.summary(opened) == petl.summary(model)


def test_the_callers_options_outrank_the_saved_settings(saved):
    opened = petl.from_pretrained(CLASSIFIER, saved, dtype=torch.float64, hidden_dropout_prob=0.25)
    assert (opened.dtype, opened.bert.embeddings.dropout.p) == (torch.float64, 0.25)


@pytest.mark.parametrize("by_path", [False, True])
def test_a_hubs_model_is_named_as_on_the_hub(base, tmp_path, by_path):
    cached = tmp_path / "cache/models--lab--tiny-bert"
    shutil.copytree(base, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    offline = {"cache_dir": tmp_path / "cache", "local_files_only": True}
    model = CLASSIFIER.from_pretrained(cached / "snapshots" / COMMIT if by_path else "lab/tiny-bert", **offline)
    petl.save(tuned(model, "hpt"), tmp_path / "tuning")
    named = json.loads((tmp_path / "tuning/tuning.json").read_text())["base"]
    assert (named["name"], named["revision"]) == ("lab/tiny-bert", COMMIT if by_path else None)
    opened = petl.from_pretrained(CLASSIFIER, tmp_path / "tuning", **offline)
    assert torch.equal(logits("bert", opened), logits("bert", model))


def test_a_project_can_be_moved_and_its_tuning_holds_only_the_end_of_a_path(saved, tmp_path):
    expected = logits("bert", petl.from_pretrained(CLASSIFIER, saved))
    assert json.loads(text := (saved / "tuning.json").read_text())["base"]["name"] == "models/bert"
    assert tmp_path.name not in text
    (tmp_path / "project").rename(tmp_path / "moved")
    assert torch.equal(logits("bert", petl.from_pretrained(CLASSIFIER, tmp_path / "moved/runs/first")), expected)


def test_the_way_to_a_users_home_is_never_written_and_a_lost_folder_is_asked_for(base, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "project"))
    monkeypatch.chdir(tmp_path)
    model = tuned(CLASSIFIER.from_pretrained(base), "lora")
    model.config.vocab_file = str(base / "vocab.txt")
    petl.save(model, "shared/bert-2")
    assert "project" not in Path("shared/bert-2/tuning.json").read_text()
    with pytest.raises(petl.TuningError, match=r'the folder "bert", which is neither near it.*as base'):
        petl.from_pretrained(CLASSIFIER, "shared/bert-2")
    opened = petl.from_pretrained(CLASSIFIER, "shared/bert-2", base=base)
    assert torch.equal(logits("bert", opened), logits("bert", model))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(*[st.lists(st.sampled_from(["a", "b c", "é.1"]), min_size=1, max_size=3)] * 2)
def test_a_folder_is_named_by_what_it_does_not_share_with_the_tuning(model_path, tuning_path):
    root, model = Path("/no-such-place").resolve(), torch.nn.Identity()
    model.name_or_path = root.joinpath(*model_path, "base")
    named = BaseModel.of(model, tuning := root.joinpath(*tuning_path, "tuning"))
    assert model.name_or_path in [holder / named.name for holder in tuning.parents]
    assert root.name not in named.name


def test_other_weights_under_the_same_name_are_refused(saved, base):
    other = tiny("bert")
    other.bert.pooler.dense.weight.data += 1
    other.save_pretrained(base)
    with pytest.raises(petl.TuningError, match="trained on another backbone"):
        petl.from_pretrained(CLASSIFIER, saved)


def test_a_model_with_code_of_its_own_is_not_run_on_a_files_word(saved, base, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    (base / "own.py").write_text(f"open({str(base / 'ran')!r}, 'w').close()")
    (base / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(petl.TuningError, match="custom code"):
        petl.from_pretrained(CLASSIFIER, saved)
    with pytest.raises(petl.TuningError, match="trust_remote_code would run code"):
        petl.from_pretrained(CLASSIFIER, saved, trust_remote_code=True)
    assert not (base / "ran").exists()


def test_settings_that_would_choose_code_are_not_applied(saved):
    unwanted = {"_attn_implementation_internal": "eager", "architectures": ["Other"], "trust_remote_code": True}
    edit_base(saved, settings=unwanted | {"hidden_act": "lab/kernel", "hidden_dropout_prob": 0.25})
    config = petl.from_pretrained(CLASSIFIER, saved).config
    assert (config._attn_implementation, config.hidden_act, config.hidden_dropout_prob) == ("sdpa", "gelu", 0.25)
    assert (config.architectures, "trust_remote_code" in vars(config)) == (["BertForSequenceClassification"], False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "../models/bert"}, "damaged.*leads out"),
        ({"subfolder": "/models"}, "damaged.*leads out"),
        ({"name": "a/b/c", "is_folder": False}, "damaged.*no model's name"),
        ({"name": None}, "damaged"),
        ({"settings": {"id2label": {"first": "ship"}}}, "has a setting that"),
        ({"name": "models"}, "needs the model .*models, which did not open.*give it as base"),
    ],
)
def test_a_damaged_name_or_setting_gets_one_message(saved, changes, message):
    edit_base(saved, **changes)
    with pytest.raises(petl.TuningError, match=message):
        petl.from_pretrained(CLASSIFIER, saved)


def test_a_tuning_that_names_no_model_and_a_call_without_a_class_say_what_to_do(tmp_path):
    petl.save(tuned(OwnModel(), "hpt"), tmp_path)
    with pytest.raises(petl.TuningError, match="does not name its pretrained model"):
        petl.from_pretrained(CLASSIFIER, tmp_path)
    with pytest.raises(petl.TuningError, match="give the class first"):
        petl.from_pretrained(tmp_path, CLASSIFIER)


def test_a_class_of_ones_own_needs_no_model_library(tmp_path):
    class Published(OwnModel):
        @classmethod
        def from_pretrained(cls, name):
            model = cls(seed=len(name))
            model.name_or_path = name
            return model

    petl.save(model := tuned(Published.from_pretrained("lab/own"), "hpt"), tmp_path)
    assert torch.equal(logits("own", petl.from_pretrained(Published, tmp_path)), logits("own", model))


@pytest.mark.parametrize("text", ["lora+ssf", "bitfit"])
def test_save_pretrained_writes_a_tuning_that_merges_beside_its_merged_model(base, tmp_path, text):
    model = tuned(CLASSIFIER.from_pretrained(base), text)
    expected = logits("bert", model)
    model.save_pretrained(tmp_path / "out")
    torch.testing.assert_close(
        logits("bert", CLASSIFIER.from_pretrained(tmp_path / "out")), expected, atol=1e-4, rtol=0
    )
    assert torch.equal(logits("bert", petl.from_pretrained(CLASSIFIER, tmp_path / "out")), expected)
    assert torch.equal(logits("bert", model), expected)


@pytest.mark.parametrize(("text", "by_trainer"), [("hpt+lora", False), ("hpt", True), ("lora", True), ("bitfit", True)])
def test_otherwise_it_writes_only_the_tuning_which_never_opens_as_a_plain_model(base, tmp_path, text, by_trainer):
    model = tuned(CLASSIFIER.from_pretrained(base), text)
    if by_trainer:
        hf.Trainer(model, hf.TrainingArguments(tmp_path / "out", use_cpu=True)).save_model()
    else:
        model.save_pretrained(tmp_path / "out")
    assert set(load_file(tmp_path / "out/model.safetensors")) == {
        *petl.summary(model).trainable_names,
        "petl:fingerprint",
    }
    assert torch.equal(logits("bert", petl.from_pretrained(CLASSIFIER, tmp_path / "out")), logits("bert", model))
    with pytest.raises((OSError, ValueError), match=r"open-it-with-petl\.from_pretrained"):
        CLASSIFIER.from_pretrained(tmp_path / "out")


def test_a_tuning_never_replaces_its_own_pretrained_model(base):
    before = {path: path.read_bytes() for path in base.iterdir()}
    with pytest.raises(petl.TuningError, match="holds a whole model"):
        tuned(CLASSIFIER.from_pretrained(base), "hpt").save_pretrained(base)
    assert {path: path.read_bytes() for path in base.iterdir()} == before
