"""How long a run trains, what it tells its user, and what it offers to Lightning."""

import csv
import shutil
import signal
from unittest import mock

import lightning.pytorch as lightning
import numpy as np
import pytest
import torch
from aac_caption import (
    Captioner,
    Decoding,
    Hardware,
    InputError,
    TrainSettings,
    adapt,
    lightning_modules,
    train,
)
from aac_caption.metrics.wording import wording_of
from aac_caption.results.scores import results_text
from aac_caption.runs import run_folder
from aac_caption.training.length import ended_too_soon, with_enough_steps
from audiofeat import EncoderSettings
from petl_methods.experiment.files import write_table
from toy_corpus import SOUNDS


@pytest.mark.parametrize("preset", ["default", "small"])
@pytest.mark.parametrize("steps_per_epoch", [1, 5, 13])
def test_a_preset_takes_enough_steps_on_few_clips_without_validating_every_epoch(preset, steps_per_epoch):
    settings = with_enough_steps(TrainSettings.from_preset(preset), steps_per_epoch)
    assert 800 <= settings.epochs * steps_per_epoch < 800 + steps_per_epoch
    assert 4 <= settings.epochs * steps_per_epoch / settings.validate_every <= 20


def test_a_large_corpus_the_thesis_and_a_users_own_length_are_left_alone():
    for settings, steps_per_epoch in [
        (TrainSettings(), 240),
        (TrainSettings.from_preset("thesis"), 3),
        (TrainSettings(epochs=3), 3),
        (TrainSettings(min_steps=0), 3),
    ]:
        assert with_enough_steps(settings, steps_per_epoch) == settings


def test_a_run_records_the_steps_that_it_was_raised_to(toy, tmp_path):
    metrics = train(toy.data, tmp_path / "run", toy.settings(min_steps=10, max_clips=24), test=False)
    assert (metrics["steps"], metrics["epochs"], metrics["clips"]) == (
        10,
        5,
        {"train": 24, "validation": 12, "test": 13},
    )
    assert run_folder(tmp_path / "run").config()["epochs"] == 5
    assert "still improving" in results_text(metrics)


@pytest.mark.parametrize(
    ("losses", "best", "is_noted"),
    [([5, 4, 3, 2.5], 3, True), ([5, 3, 2.01, 2], 3, False), ([5, 2, 3, 2.5], 1, False), ([5, 1, 0.11, 0.1], 3, False)],
)
def test_only_a_run_whose_loss_was_still_falling_is_told_so(losses, best, is_noted):
    curves = [{"epoch": n, "step": 100 * n, "validation_loss": loss} for n, loss in enumerate(losses, 1)]
    assert bool(ended_too_soon(curves, best)) is is_noted


def test_more_epochs_are_not_advised_where_the_captions_have_got_worse():
    curves = [
        {"epoch": n, "step": 100 * n, "validation_loss": 9 - n, "validation_cider_d": score}
        for n, score in enumerate([0.1, 0.2, 0.4, 0.3], 1)
    ]
    assert ended_too_soon(curves, 2) == []


def test_a_run_shows_validation_captions_beside_their_references(toy, generic):
    text = results_text(run_folder(generic).metrics())
    caption = Captioner(generic)(toy.folder / "embeddings/toy-validation-0.npy")
    assert f"toy-validation-0.wav\n    caption:   {caption}\n    reference: a dog barks and then a bird sings\n" in text
    assert "identical" not in text


def test_wording_counts_words_and_sentences_that_stop_short():
    wording = wording_of(["a car passes by", "birds sing and a", "rain falls on the", "rain falls on sand"])
    assert wording == {"words_per_caption": 4, "vocabulary": 12, "unfinished": 0.5}


def test_the_training_copy_of_a_held_out_clip_is_left_out(toy, tmp_path):
    data = toy.write(tmp_path)
    for original, copy in [("test-3", "train-7"), ("validation-1", "train-8"), ("test-4", "validation-2")]:
        shutil.copy(tmp_path / f"embeddings/toy-{original}.npy", tmp_path / f"embeddings/toy-{copy}.npy")
    settings = toy.settings(encoder=EncoderSettings("precomputed", folder=tmp_path / "embeddings"))
    metrics = train(data, tmp_path / "run", settings, test=False)
    assert metrics["clips"] == {"train": 46, "validation": 11, "test": 13}
    assert "left out: 'toy-train-7.wav' is 'toy-test-3.wav' of test;" in results_text(metrics)


def test_embeddings_that_many_different_clips_share_are_not_taken_for_copies(toy, tmp_path):
    data = toy.write(tmp_path)
    for file in (tmp_path / "embeddings").iterdir():
        np.save(file, np.load(file)[:2].round())
    settings = toy.settings(encoder=EncoderSettings("precomputed", folder=tmp_path / "embeddings"))
    assert train(data, tmp_path / "run", settings, test=False)["clips"] == {"train": 48, "validation": 12, "test": 13}
    assert Captioner(tmp_path / "run").evaluate(data)[1]["all"]["clips"] == 13


def test_clips_that_a_run_trained_on_are_never_scored_under_another_name(toy, generic, tmp_path):
    data = toy.write(tmp_path, "new", (("train", 4), ("validation", 2), ("test", 6)))
    for index in range(6):  # The generator gave these the values of the first corpus's training clips.
        np.save(file := tmp_path / f"embeddings/new-test-{index}.npy", np.load(file) + (index > 1))
    captioner = Captioner(generic, encoder=tmp_path / "embeddings")
    captions, scores = captioner.evaluate(data)
    assert (list(captions), scores["all"]["clips"]) == ([f"new-test-{index}.wav" for index in range(2, 6)], 4)
    assert "trained on 2 of these 6 clips" in scores["notes"][0]
    with pytest.raises(InputError, match="trained on all 4"):
        captioner.evaluate(data, split="train")
    assert Captioner(generic).evaluate(toy.data, split="train")[1]["all"]["clips"] == 48
    settings = toy.adapting(domain=None, embeddings=str(tmp_path / "embeddings"))
    assert adapt(generic, data, tmp_path / "run", settings)["before"]["all"]["clips"] == 4
    assert Captioner(tmp_path / "run").evaluate(data)[1]["all"]["clips"] == 4


def test_a_tuning_on_another_drive_finds_its_run(toy, generic, tmp_path, monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr("aac_caption.model.caption_model.os", mock.Mock(**{"path.relpath.side_effect": ValueError}))
        adapt(generic, toy.data, tmp_path / "run", toy.adapting(), test=False)
    assert Captioner(tmp_path / "run")(toy.test_files[0]) == "a dog barks and then a bird sings"


def test_callbacks_and_tensorboard_get_the_validation_scores(toy, generic, tmp_path):
    seen = []
    callback = lightning.callbacks.LambdaCallback(
        on_validation_end=lambda trainer, _: seen.append(trainer.callback_metrics["validation_cider_d"].item())
    )
    metrics = adapt(generic, toy.data, tmp_path / "run", toy.adapting(), logger="tensorboard", callbacks=[callback])
    assert seen == [metrics["validation"]["cider_d"]]
    assert b"validation_cider_d" in next(tmp_path.glob("run/logs/events.*")).read_bytes()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_users_own_trainer_reaches_the_weights_that_train_does(toy, tmp_path):
    train(toy.data, tmp_path / "run", toy.settings(), test=False)
    module, data = lightning_modules(toy.data, toy.settings())
    lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(module, data)
    torch.testing.assert_close(module.model.project.weight, Captioner(tmp_path / "run")._model.network.project.weight)


def test_under_graphs_an_epoch_has_a_few_shapes(toy):
    module, _ = lightning_modules(toy.data, toy.settings(hardware=Hardware(compile="graphs")))
    batches = (module._task.batch(indices) for indices in np.arange(48).reshape(-1, 2))
    assert len({tuple(tensor.shape for tensor in batch) for batch in batches}) <= 2


def test_a_job_on_one_device_writes_its_run_whatever_slurm_calls_it(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "4")
    train(toy.data, tmp_path / "run", toy.settings(), test=False)
    assert run_folder(tmp_path / "run").is_finished


def test_overwriting_a_run_keeps_what_the_user_put_in_it(toy, generic, tmp_path):
    run = shutil.copytree(generic, tmp_path / "run")
    kept = [run / "notes.txt", run / "tokenizer/notes.txt"]
    for path in kept:
        path.write_text("mine")
    train(toy.data, run, toy.settings(), test=False, overwrite=True)
    assert [path.read_text() for path in kept] == ["mine"] * 2
    assert not (run / "test_captions.csv").exists()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("hardware", [{}, {"compile": "graphs", "accumulate": 2}])
def test_a_captioner_learns_on_a_gpu_and_says_the_same_on_a_cpu(toy, tmp_path, hardware):
    settings = toy.settings(epochs=30, validate_every=40, hardware=Hardware(accelerator="cuda", **hardware))
    assert train(toy.data, tmp_path / "run", settings)["test"]["all"]["cider_d"] > 4
    on_gpu, on_cpu = (Captioner(tmp_path / "run", hardware=Hardware(accelerator=name)) for name in ("cuda", "cpu"))
    assert on_gpu.caption(toy.test_files) == on_cpu.caption(toy.test_files)
    drawing = Captioner(tmp_path / "run", decoding={"draws": 16}, hardware=Hardware(accelerator="cuda"))
    assert drawing.caption(toy.test_files) == on_cpu.caption(toy.test_files)


def test_an_unfinished_run_goes_on_with_its_own_settings_whatever_the_defaults_have_become(toy, tmp_path):
    def stop(trainer, _):
        signal.raise_signal(signal.SIGINT)

    settings, stopping = (
        toy.settings(epochs=2, weight_decay=None),
        lightning.callbacks.LambdaCallback(on_validation_end=stop),
    )
    with pytest.raises(KeyboardInterrupt):
        train(toy.data, tmp_path, settings, callbacks=[stopping])
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("weight_decay: 2.0", "weight_decay: 0.25"))
    train(toy.data, tmp_path, settings, test=False)
    assert run_folder(tmp_path).config()["weight_decay"] == 0.25


def test_the_minimum_length_follows_even_a_few_short_captions_unless_it_was_asked_for(toy, generic, tmp_path):
    data = tmp_path / "toy.csv"
    data.write_text(toy.data.read_text().replace("a dog barks and then a bird sings,", "dogs bark,"))
    train(data, tmp_path / "default", toy.settings(), test=False)
    train(data, tmp_path / "asked", toy.settings(decoding=Decoding(min_tokens=5)), test=False)
    data.write_text(toy.data.read_text().replace("a dog barks and then a bird sings,", "a dog barks,"))
    adapt(generic, data, tmp_path / "adapted", toy.adapting(), test=False)
    runs = (generic, *(tmp_path / name for name in ("default", "asked", "adapted")))
    assert [run_folder(run).read_json("model.json")["decoding"]["min_tokens"] for run in runs] == [5, 2, 5, 3]
    assert TrainSettings.from_preset("thesis").decoding.min_tokens == 5


def test_a_corpus_of_short_captions_gets_short_captions_with_no_option(toy, tmp_path):
    rows = [
        (row["file_name"], row["split"], SOUNDS[row["keywords"]])
        for row in csv.DictReader(toy.data.read_text().splitlines())
    ]
    write_table(tmp_path / "short.csv", ["file_name", "split", "caption"], rows)
    train(tmp_path / "short.csv", tmp_path / "run", toy.settings(epochs=20, validate_every=40))
    captioner = Captioner(tmp_path / "run")
    assert [captioner(file) for file in toy.test_files] == [caption for _, split, caption in rows if split == "test"]
