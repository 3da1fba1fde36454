import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from aac_caption.corpora import read_corpus
from aac_caption.corpora.candidates import read_candidates
from aac_caption.inference.captioner import Captioner
from aac_caption.model.bart import bart_from, new_bart
from aac_caption.model.tokenizer import build_tokenizer
from aac_caption.runs import as_config
from aac_caption.settings import Architecture, TrainSettings
from aac_caption.training import task
from aac_caption.workflows.training import train
from audiofeat import AudioError, EncoderSettings
from petl_methods.errors import InputError
from petl_methods.experiment.hardware import Hardware
from safetensors.torch import load_file


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def assert_same_weights(first, second):
    first, second = (load_file(run / "model.safetensors") for run in (first, second))
    # A key's bias cancels in the softmax, so its gradient is rounding noise, which Adam scales up to full steps.
    compared = [name for name in first if not name.endswith("k_proj.bias")]
    torch.testing.assert_close([first[n] for n in compared], [second[n] for n in compared], atol=1e-4, rtol=0)


def test_a_trained_run_says_what_is_in_unseen_clips_and_fails_on_shuffled_input(toy, generic):
    clips = read_corpus(toy.data, audio=False).split("test")
    captions = read_candidates(generic / "test_captions.csv", clips)
    assert sum(captions[clip.name] == clip.captions[0] for clip in clips) >= 11  # Chance gives 1 of the 13.
    captioner = Captioner(generic)
    assert captioner.evaluate(toy.data)[1]["all"] == metrics_of(generic)["test"]["all"]
    _, shuffled = captioner.evaluate(toy.data, shuffle=True)
    assert shuffled["all"]["cider_d"] < 4 < metrics_of(generic)["test"]["all"]["cider_d"]
    assert any(note.startswith("Shuffled") for note in shuffled["notes"])


def test_statistics_come_from_the_training_clips_alone(toy, generic):
    rows = np.concatenate([np.load(path) for path in (toy.folder / "embeddings").glob("toy-train-*")])
    np.testing.assert_allclose(load_file(generic / "model.safetensors")["mean"], rows.mean(0), atol=1e-6)


def test_the_checkpoint_that_is_best_on_validation_is_the_one_saved(toy, tmp_path, monkeypatch):
    scores, seen = iter([0.1, 0.9, 0.5]), []

    def scripted(self):
        seen.append(self.model.project.weight.detach().clone())
        return next(scores)

    monkeypatch.setattr(task.Captioning, "validation_cider_d", scripted)
    metrics = train(toy.data, tmp_path / "run", toy.settings(epochs=3), test=False)
    assert (metrics["best_epoch"], "test" in metrics) == (2, False)
    assert torch.equal(load_file(tmp_path / "run/model.safetensors")["project.weight"], seen[1])
    assert not torch.equal(seen[1], seen[2])


def test_an_interrupted_run_resumes_to_the_same_weights(toy, tmp_path, monkeypatch):
    settings = toy.settings(epochs=2, dropout=0.1, mixup=0.4, masking=0.1)
    train(toy.data, tmp_path / "whole", settings)
    batch, calls = task.Captioning.batch, []

    def interrupting(self, indices):
        calls.append(indices)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return batch(self, indices)

    monkeypatch.setattr(task.Captioning, "batch", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train(toy.data, tmp_path / "resumed", settings)
    train(toy.data, tmp_path / "resumed", settings)
    assert len(calls) == 8
    assert (tmp_path / "whole/model.safetensors").read_bytes() == (tmp_path / "resumed/model.safetensors").read_bytes()


def test_two_processes_give_the_weights_and_exactly_the_test_metrics_of_one(toy, tmp_path):
    # 64 beams make batches of 4, so both processes caption some of the 13 test clips.
    settings = toy.settings(epochs=2, batch_size=22, learning_rate=1e-3)
    settings = replace(settings, decoding=replace(settings.decoding, beams=64))
    alone = train(toy.data, tmp_path / "one", settings)
    config = as_config(replace(settings, hardware=Hardware(accelerator="cpu", devices=2)), data=toy.data)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "run.py").write_text("from aac_caption.cli import main\nmain()\n")
    command = [sys.executable, "run.py", "train", "--config", "config.yaml", "--out", "two"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The run is in") == 1
    assert_same_weights(tmp_path / "one", tmp_path / "two")
    assert metrics_of(tmp_path / "two")["test"] == alone["test"]
    assert alone["test"]["all"]["clips"] == 13


def test_accumulation_and_gradient_checkpointing_change_nothing(toy, tmp_path):
    train(toy.data, tmp_path / "plain", toy.settings(learning_rate=1e-3))
    frugal = Hardware(accumulate=3, gradient_checkpointing=True)
    train(toy.data, tmp_path / "frugal", toy.settings(learning_rate=1e-3, hardware=frugal))
    assert_same_weights(tmp_path / "plain", tmp_path / "frugal")


def test_a_corpus_token_chooses_that_corpuss_wording(toy, tmp_path):
    settings = toy.settings(mix=(str(toy.other),), token="corpus", epochs=20, learning_rate=2e-3, validate_every=1000)
    # The toy's single head never learns to look back at the first token.
    settings = replace(settings, model=Architecture(width=64, decoder_layers=1, heads=4))
    metrics = train(toy.data, tmp_path / "run", settings)
    assert metrics["clips"] == {"train": 96, "validation": 12, "test": 13}
    for token, wording in ((None, " and then "), ("Other", " before ")):
        captions = Captioner(tmp_path / "run", token=token).caption(toy.test_files)
        assert [text for text in captions if wording not in text] == []
    with pytest.raises(InputError, match="It has: toy, other"):
        Captioner(tmp_path / "run", token="animals")


def test_missing_clips_are_counted_and_validation_is_held_out_where_there_is_none(toy, tmp_path):
    data = toy.write(tmp_path, sizes=(("train", 31),))
    (tmp_path / "embeddings/toy-train-4.npy").unlink()
    encoder = EncoderSettings("precomputed", folder=tmp_path / "embeddings")
    metrics = train(data, tmp_path / "run", toy.settings(encoder=encoder, select="loss"))
    assert metrics["clips"] == {"train": 27, "validation": 3, "test": 0}
    for note in ("1 of 31 train clips have no .npy", "3 of its training clips are held out", "has no test clips"):
        assert note in " ".join(metrics["notes"])


def rewrite(folder, old, new):
    (folder / "toy.csv").write_text((folder / "toy.csv").read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (lambda f: np.save(f / "embeddings/toy-train-7.npy", np.ones((2, 5))), {}, "toy-train-7.npy.*width 5"),
        (lambda f: (f / "embeddings/toy-test-2.npy").write_text("x"), {}, "toy-test-2.npy"),
        (lambda f: shutil.rmtree(f / "embeddings"), {}, "no captioned clip of toy has its .npy file"),
        (lambda f: rewrite(f, "a dog barks and then a bird sings", "?!"), {}, "words|empty"),
        (lambda f: rewrite(f, "a dog barks", "a " * 300), {}, "toy-train-0.wav.*limit is 256"),
        (None, {"domain": "space=rocket"}, 'in the domain "space"'),
        (None, {"model": Architecture(width=30, heads=4)}, "4 heads do not divide"),
        (None, {"model": Architecture(width=10**6)}, "Choose a smaller one"),
        (None, {"model": Architecture(pretrained="/no/such/bart")}, "weights of /no/such/bart cannot be had"),
        (None, {"metrics": "ciderr"}, "is no metric"),
    ],
)
def test_bad_input_is_named_before_a_run_folder_is_made(toy, tmp_path, spoil, changes, message):
    data = toy.write(tmp_path)
    if spoil:
        spoil(tmp_path)
    settings = toy.settings(encoder=EncoderSettings("precomputed", folder=tmp_path / "embeddings"), **changes)
    with pytest.raises((InputError, AudioError), match=message):
        train(data, tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()


def test_a_metric_without_its_tools_is_named_before_training_and_the_others_survive(toy, tmp_path, caplog):
    caplog.set_level("INFO", "aac_caption")
    scores = train(toy.data, tmp_path / "run", toy.settings(metrics="meteor,cider_d"))["test"]["all"]
    assert caplog.messages[0].startswith("meteor will be left out")
    assert "cider_d" in scores
    assert list(scores["unavailable"]) == ["meteor"]


def test_a_finished_run_is_not_overwritten_unasked(toy, generic):
    with pytest.raises(InputError, match="already holds a finished run"):
        train(toy.data, generic, toy.settings())


def test_the_thesis_preset_is_the_thesiss_recipe():
    thesis = TrainSettings.from_preset("thesis")
    assert (thesis.learning_rate, thesis.schedule, thesis.batch_size, thesis.epochs) == (1e-5, "constant", 8, 20)
    assert (thesis.select, thesis.validate_every, thesis.tokenizer, thesis.dropout) == ("loss", 1000, "bpe", 0.1)
    assert (thesis.encoder.name, thesis.encoder.output) == ("passt", "scene")
    with torch.device("meta"):
        config = new_bart(thesis.model, range(10), thesis.dropout).config
    assert (config.d_model, config.encoder_layers, config.decoder_layers) == (768, 4, 4)
    assert (config.decoder_attention_heads, config.decoder_ffn_dim) == (12, 3072)


@pytest.fixture(scope="module")
def pretrained(toy, tmp_path_factory):
    """A generated BART that knows the other corpus's words, and so neither "and" nor "then"."""
    folder = tmp_path_factory.mktemp("bart")
    tokenizer = build_tokenizer("bpe", read_corpus(toy.other, audio=False))
    tokenizer.save_pretrained(folder)
    sizes = {"d_model": 16, "vocab_size": len(tokenizer), "encoder_layers": 2, "decoder_layers": 2}
    bart_from(sizes | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}).save_pretrained(folder)
    return folder, tokenizer


@pytest.mark.parametrize("kind", ["bart", "extended", "bpe"])
def test_a_pretrained_bart_keeps_its_weights_under_any_tokenizer(toy, tmp_path, pretrained, kind):
    folder, own = pretrained
    model = Architecture(pretrained=str(folder), decoder_layers=1)
    train(toy.data, tmp_path / "run", toy.settings(model=model, tokenizer=kind, learning_rate=1e-12), test=False)
    ours, theirs = load_file(tmp_path / "run/model.safetensors"), load_file(folder / "model.safetensors")
    torch.testing.assert_close(ours["bart.decoder.layers.0.fc1.weight"], theirs["decoder.layers.0.fc1.weight"])
    assert "bart.decoder.layers.1.fc1.weight" not in ours
    tokenizer = Captioner(tmp_path / "run")._model.tokenizer
    for word in ("dog", "then"):
        ids, pieces = (each(word)["input_ids"][1:-1] for each in (tokenizer, own))
        assert len(ids) == 1 or kind == "bart"
        torch.testing.assert_close(ours["bart.shared.weight"][ids].mean(0), theirs["shared.weight"][pieces].mean(0))


def test_a_pretrained_bart_cannot_be_given_another_width(toy, tmp_path, pretrained):
    with pytest.raises(InputError, match=r"model.width is 32, but .* has 16"):
        train(toy.data, tmp_path / "run", toy.settings(model=Architecture(pretrained=str(pretrained[0]), width=32)))
