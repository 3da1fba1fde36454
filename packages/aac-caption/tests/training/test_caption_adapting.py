import json
import re
import shutil

import numpy as np
import pytest
import torch
from aac_caption.corpora import read_corpus
from aac_caption.inference.captioner import Captioner
from aac_caption.metrics.scoring import score_captions
from aac_caption.model.batches import batch_of, caption_row
from aac_caption.model.caption_model import CaptionModel
from aac_caption.workflows.training import adapt, train
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from safetensors.torch import load_file

ATTENTION = r"\.(self|encoder)_attn\."
FROZEN = {
    "full": "$^",
    "freeze:roles=attention": ATTENTION,
    "freeze:roles=encoder": r"^bart\.encoder\.",
    "freeze:roles=encoder-attention": rf"^bart\.encoder\..*{ATTENTION}",
    "freeze:roles=decoder-attention": rf"^bart\.decoder\..*{ATTENTION}",
}


@pytest.mark.parametrize(
    ("method", "precision"), [*((method, "fp32") for method in FROZEN), ("freeze:roles=attention", "bf16")]
)
def test_each_freezing_strategy_leaves_exactly_its_tensors_bit_identical(toy, generic, tmp_path, method, precision):
    settings = toy.adapting(method=method, learning_rate=1e-2, select="loss", hardware=Hardware(precision=precision))
    adapt(generic, toy.data, tmp_path / "run", settings, test=False)
    before, after = (load_file(run / "model.safetensors") for run in (generic, tmp_path / "run"))
    assert before.keys() == after.keys()
    assert {tensor.dtype for tensor in after.values()} == {torch.float32}
    unchanged = {name for name in before if torch.equal(before[name], after[name])} - {"mean", "scale"}
    assert unchanged == {name for name in before if re.search(FROZEN[method], name)}


@pytest.mark.parametrize("method", ["lora", "adapter:reduction=8", "ssf", "bitfit"])
def test_a_tuning_is_a_small_file_that_gives_the_tested_captions(toy, generic, tmp_path, method):
    shutil.copytree(generic, tmp_path / "generic")
    out = tmp_path / "generic/tunings/animals"
    # A rate this high wrecks the model, which shows that the tuning is at work and what `before` is for.
    metrics = adapt(tmp_path / "generic", toy.data, out, toy.adapting(method=method, learning_rate=10.0))
    assert not (out / "model.safetensors").exists()
    assert (out / "tuning/tuning.safetensors").stat().st_size < (generic / "model.safetensors").stat().st_size / 8
    assert metrics["before"]["all"] == json.loads((generic / "metrics.json").read_text())["test"]["all"]
    assert metrics["test"]["external"]["cider_d"] < metrics["before"]["external"]["cider_d"]

    captioner = Captioner((tmp_path / "generic").rename(tmp_path / "moved"), tuning="Animals")
    captions = captioner.caption(toy.test_files)
    clips = read_corpus(toy.data, audio=False).split("test").clips
    inside = [index for index, clip in enumerate(clips) if clip.keywords[0] in ("dog", "bird")]
    expected = score_captions([captions[i] for i in inside], [clips[i].captions for i in inside], "fast").corpus
    assert metrics["test"]["domain"] == {"clips": 7} | expected
    assert (metrics["clips"]["train"], metrics["test"]["external"]["clips"]) == (24, 6)


@pytest.mark.parametrize("method", ["lora", "adapter:reduction=8", "ssf", "bitfit", "hpt-gated"])
def test_a_tuned_caption_does_not_depend_on_its_batch(toy, generic, tmp_path, method):
    # Not the wrecked model above: its beams tie, and rounding breaks a tie either way.
    adapt(generic, toy.data, tmp_path / "tuned", toy.adapting(method=method, learning_rate=0.03), test=False)
    captioner = Captioner(tmp_path / "tuned")
    captions = captioner.caption(toy.test_files)
    assert len(set(captions)) > 4
    assert captions == [captioner(file) for file in toy.test_files]


@pytest.mark.parametrize("method", ["hpt", "hpt-gated:start=adaptive"])
def test_a_loaded_hpt_tuning_has_its_validation_loss_on_clips_run_alone(toy, generic, tmp_path, method):
    settings = toy.adapting(method=method, learning_rate=0.1, select="loss", domain=None)
    recorded = adapt(generic, toy.data, tmp_path / "run", settings, test=False)["validation"]["loss"]

    def loss_of(run):
        model, total, tokens = CaptionModel.load(run), 0.0, 0
        for clip in read_corpus(toy.data, audio=False).split("validation"):
            embeddings = torch.from_numpy(np.load(toy.folder / "embeddings" / clip.name.replace(".wav", ".npy")))
            batch = batch_of([embeddings], [caption_row(model.tokenizer(list(clip.captions))["input_ids"])], 32)
            total, tokens = total + model.network(*batch).item(), tokens + len(batch.targets)
        return total / tokens

    assert loss_of(tmp_path / "run") == pytest.approx(recorded, abs=1e-5)
    assert loss_of(generic) != pytest.approx(recorded, abs=1e-4)


def test_transfer_learns_the_new_corpuss_wording_and_scores_the_first_run_on_it(toy, generic, tmp_path):
    data = toy.write(tmp_path, "new", link="then")
    changes = {"domain": None, "method": "full", "epochs": 6, "learning_rate": 3e-3, "mixup": 0.0, "masking": 0.0}
    metrics = adapt(generic, data, tmp_path / "run", toy.adapting(**changes, embeddings=str(tmp_path / "embeddings")))
    _, zero_shot = Captioner(generic, encoder=tmp_path / "embeddings").evaluate(data)
    assert metrics["before"]["all"] == zero_shot["all"]
    assert metrics["test"]["all"]["bleu_4"] > metrics["before"]["all"]["bleu_4"] + 0.2


def test_a_new_domain_token_starts_as_the_generic_model_and_trains_on_all_clips(toy, generic, tmp_path):
    settings = toy.adapting(token="domain", method="full", learning_rate=1e-9)
    metrics = adapt(generic, toy.data, tmp_path / "run", settings)
    assert metrics["clips"]["train"] == 48
    assert metrics["test"] == metrics["before"]
    marked = Captioner(tmp_path / "run", token="animals")
    assert marked.caption(toy.test_files) == Captioner(generic).caption(toy.test_files)


@pytest.fixture(scope="module")
def tuned(toy, generic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    shutil.copytree(generic, folder / "generic")
    adapt(folder / "generic", toy.data, folder / "lora", toy.adapting(), test=False)
    return folder


def test_a_tuning_refuses_a_missing_or_retrained_generic_run_and_a_second_tuning(toy, tuned, tmp_path):
    with pytest.raises(InputError, match="do not stack"):
        adapt(tuned / "lora", toy.data, tmp_path / "twice", toy.adapting())
    shutil.copytree(tuned / "lora", tmp_path / "lora")
    with pytest.raises(InputError, match="which is not there"):
        Captioner(tmp_path / "lora")
    train(toy.data, tmp_path / "generic", toy.settings(), test=False)
    with pytest.raises(InputError, match="trained on another backbone"):
        Captioner(tmp_path / "lora")


def test_adapting_never_replaces_its_own_source(toy, tuned):
    with pytest.raises(InputError, match="would replace the run that is being adapted"):
        adapt(tuned / "generic", toy.data, tuned / "generic", toy.adapting(), overwrite=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"token": "domain"}, 'cannot learn the new token "animals"'), ({"method": "lorra"}, "no method 'lorra'")],
)
def test_a_method_that_cannot_work_is_refused(toy, generic, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        adapt(generic, toy.data, tmp_path / "run", toy.adapting(**changes))


def test_embeddings_of_another_width_are_refused(toy, generic, tmp_path):
    data = toy.write(tmp_path)
    for path in (tmp_path / "embeddings").iterdir():
        np.save(path, np.load(path)[:, :5])
    with pytest.raises(InputError, match="are 5 wide, but this run was trained on ones 12 wide"):
        adapt(generic, data, tmp_path / "run", toy.adapting(embeddings=str(tmp_path / "embeddings")))
    assert not (tmp_path / "run").exists()
