"""How long a run trains, what it tells its user, and what it offers to Lightning."""

import csv
import json
import shutil
from dataclasses import replace

import lightning.pytorch as lightning
import numpy as np
import pytest
import torch
from aac_caption import (
    AdaptSettings,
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
from aac_caption.runs import as_config, run_folder, settings_for
from aac_caption.training.length import ended_too_soon, with_enough_steps
from aac_caption.training.terminal import results_text
from audiofeat import EncoderSettings
from petl_methods.experiment.files import write_table
from toy_corpus import SOUNDS


@pytest.mark.parametrize("preset", ["default", "small"])
@pytest.mark.parametrize(("kind", "steps"), [(TrainSettings, 800), (AdaptSettings, 100)])
@pytest.mark.parametrize("steps_per_epoch", [1, 5, 13])
def test_a_preset_takes_enough_steps_on_few_clips_without_validating_every_epoch(preset, kind, steps, steps_per_epoch):
    settings = with_enough_steps(kind.from_preset(preset), steps_per_epoch)
    assert steps <= settings.epochs * steps_per_epoch < steps + steps_per_epoch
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
    ("losses", "best", "is_noted"), [([5, 4, 3, 2.5], 3, True), ([5, 3, 2.01, 2], 3, False), ([5, 2, 3, 2.5], 1, False)]
)
def test_only_a_run_whose_loss_was_still_falling_is_told_so(losses, best, is_noted):
    curves = [{"epoch": n, "step": 100 * n, "validation_loss": loss} for n, loss in enumerate(losses, 1)]
    assert bool(ended_too_soon(curves, best)) is is_noted


def test_a_run_shows_validation_captions_beside_their_references(toy, generic):
    text = results_text(run_folder(generic).metrics())
    caption = Captioner(generic)(toy.folder / "embeddings/toy-validation-0.npy")
    assert f"toy-validation-0.wav\n    caption:   {caption}\n    reference: a dog barks and then a bird sings\n" in text
    assert "identical" not in text


def test_wording_counts_words_and_sentences_that_stop_short():
    wording = wording_of(["a car passes by", "birds sing and a", "rain falls on the", "rain falls on sand"])
    assert wording == {"words_per_caption": 4, "vocabulary": 12, "unfinished": 0.5}


def test_clips_repeated_across_splits_are_named(toy, tmp_path):
    data = toy.write(tmp_path)
    for copy in ("test-3", "validation-1"):
        shutil.copy(tmp_path / "embeddings/toy-train-7.npy", tmp_path / f"embeddings/toy-{copy}.npy")
    settings = toy.settings(encoder=EncoderSettings("precomputed", folder=tmp_path / "embeddings"))
    text = results_text(train(data, tmp_path / "run", settings, test=False))
    assert "1 of 12 validation clips have embeddings identical" in text
    assert "flatter the test scores: 'toy-test-3.wav' is 'toy-train-7.wav' of train." in text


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


def test_the_command_that_began_a_small_run_of_release_0_1_still_means_its_recipe(toy, tmp_path):
    now = TrainSettings.from_preset("small")
    then = replace(now, learning_rate=1e-3, model=replace(now.model, init="bart"), decoding=Decoding())
    stored = as_config(then, data=toy.data)
    del stored["min_steps"], stored["max_clips"], stored["model"]["init"], stored["decoding"]["draws"]
    (tmp_path / "run.json").write_text(json.dumps({"kind": "aac-caption", "format_version": 1, "asked": stored}))
    (tmp_path / "resume.pt").touch()
    run, paths = run_folder(tmp_path), {"data": toy.data}
    settings, asked = settings_for(run, now, paths)
    assert settings == replace(then, min_steps=0)
    run.check_free(asked)
    assert settings_for(run, now, paths, overwrite=True)[0] == now
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run.check_free(settings_for(run, replace(now, seed=1), paths)[1])


def test_captions_shorter_than_the_search_allows_are_noted(toy, generic, tmp_path):
    # Half of the pairs have "rain falls" in them, and so 7 words where the others have 8.
    notes = train(toy.data, tmp_path, toy.settings(decoding=Decoding(min_tokens=8, max_tokens=10)), test=False)["notes"]
    (note,) = (each for each in notes if "fewer than" in each)
    assert note.startswith("50% of the training captions have fewer than 8 tokens")
    assert note.endswith("--decoding.min_tokens 7.")
    assert "fewer than" not in (generic / "metrics.json").read_text()


def test_a_corpus_of_short_captions_gets_short_captions_with_no_option(toy, tmp_path):
    rows = [
        (row["file_name"], row["split"], SOUNDS[row["keywords"]])
        for row in csv.DictReader(toy.data.read_text().splitlines())
    ]
    write_table(tmp_path / "short.csv", ["file_name", "split", "caption"], rows)
    metrics = train(tmp_path / "short.csv", tmp_path / "run", toy.settings(epochs=20, validate_every=40))
    captioner = Captioner(tmp_path / "run")
    assert [captioner(file) for file in toy.test_files] == [caption for _, split, caption in rows if split == "test"]
    assert not any("fewer than" in note for note in metrics["notes"])
