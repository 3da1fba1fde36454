"""Adapting with no option: a run that knows four sounds learns two more, whose words it has never met."""

import json
import shutil
import signal
from dataclasses import replace
from types import SimpleNamespace

import lightning.pytorch as lightning
import numpy as np
import pytest
import torch
from aac_caption import (
    AdaptSettings,
    Captioner,
    InputError,
    TrainSettings,
    adapt,
    lightning_modules,
    score_captions,
    train,
)
from aac_caption.cli import main
from aac_caption.corpora.manifest import CaptionedClip
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example
from aac_caption.results.scores import results_text
from aac_caption.runs import run_folder
from aac_caption.training.growth import with_new_words
from aac_caption.training.replay import sample_of, with_replay
from audiofeat import EncoderSettings
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.experiment.files import Journal, read_table, write_table

OLD = ["a dog barks loudly", "a bird sings softly", "a car passes by", "rain falls on sand"]
NEW = ["the walrus whistles underwater", "the narwhal clicks quickly"]
WIDTH = 12


def embeddings_of(sound, seed):
    return np.random.default_rng([sound, seed]).normal(np.eye(WIDTH)[sound], 0.05, (3, WIDTH)).astype(np.float32)


def write_corpus(folder, name, captions, first):
    rows = []
    for sound, caption in enumerate(captions, first):
        for index, split in enumerate(["train"] * 8 + ["validation"] * 3 + ["test"] * 2):
            np.save(folder / f"{sound}-{index}.npy", embeddings_of(sound, index))
            rows.append([f"{sound}-{index}.wav", split, caption])
    write_table(folder / name, ["file_name", "split", "caption"], rows)
    return folder / name


@pytest.fixture(scope="module")
def sounds(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    old, new = write_corpus(folder, "old.csv", OLD, 0), write_corpus(folder, "new.csv", NEW, len(OLD))
    asked = toy.settings(encoder=EncoderSettings("precomputed", folder=folder), epochs=40, validate_every=80)
    train(old, folder / "first", asked)
    metrics = adapt(folder / "first", new, folder / "adapted")
    return SimpleNamespace(folder=folder, first=folder / "first", old=old, new=new, metrics=metrics, asked=asked)


def said_by(run):
    return Captioner(run).caption([embeddings_of(sound, 99) for sound in range(len(OLD + NEW))])


def test_with_no_option_it_learns_the_new_sounds_and_keeps_the_old(sounds):
    assert said_by(sounds.folder / "adapted") == OLD + NEW
    assert sounds.metrics["first_corpus"] == pytest.approx({"clips": 12, "replayed": 32, "before": 10, "after": 10})
    first, second, *_ = results_text(sounds.metrics).splitlines()
    assert first.startswith("On 4 test clips, the adapted captioner scores 10.000 in CIDEr-D. Before, it scored 0.")
    assert second.startswith("It has kept what it knew")


def test_it_stops_once_validation_does_not_improve_and_advises_no_more_epochs(sounds):
    config = run_folder(sounds.folder / "adapted").config()
    assert (config["method"], config["schedule"]) == ("full", "plateau")
    assert 100 < sounds.metrics["steps"] < 1000
    assert sounds.metrics["epochs"] < config["epochs"]
    assert "epochs" not in " ".join(sounds.metrics["notes"])


def test_without_replay_it_forgets_and_says_so(sounds, tmp_path):
    asked = AdaptSettings(replay=False, epochs=40, validate_every=40, learning_rate=1e-2)
    metrics = adapt(sounds.first, sounds.new, tmp_path, asked, test=False)
    assert said_by(tmp_path)[: len(OLD)] != OLD
    assert "It has forgotten some of what it knew: on 12 held-out clips" in results_text(metrics)


def test_an_interrupted_run_ends_where_the_whole_one_did(sounds, tmp_path):
    def stop(trainer, _):
        if trainer.global_step == sounds.metrics["steps"] - 20:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        adapt(
            sounds.first, sounds.new, tmp_path, callbacks=[lightning.callbacks.LambdaCallback(on_validation_end=stop)]
        )
    resumed = adapt(sounds.first, sounds.new, tmp_path)
    assert (resumed["steps"], resumed["validation"]) == (sounds.metrics["steps"], sounds.metrics["validation"])


def test_the_sample_needs_no_corpus_and_an_adapted_run_hands_on_both(sounds):
    adapted = run_folder(sounds.folder / "adapted")
    sample = sample_of(adapted, CaptionModel.load(adapted))
    for part in (sample.train, sample.validation):
        assert {each.clip.captions[0] for each in part} == {*OLD, *NEW}
        assert {each.clip.audio for each in part} == {None}
    dog = next(each for each in sample.train if each.clip.name == "0-1.wav")
    np.testing.assert_allclose(dog.embeddings(), embeddings_of(0, 1), atol=0.005)


def test_a_run_without_a_sample_replays_its_corpus_or_says_that_it_cannot(sounds, tmp_path):
    first, quick = shutil.copytree(sounds.first, tmp_path / "first"), AdaptSettings(epochs=1)
    (first / "sample.safetensors").write_text("cut short")
    with pytest.raises(InputError, match=r"sample\.safetensors is damaged"):
        adapt(first, sounds.new, tmp_path / "a", quick)
    (first / "sample.safetensors").unlink()
    assert adapt(first, sounds.new, tmp_path / "a", quick, test=False)["first_corpus"]["replayed"] == 32
    (first / "config.yaml").write_text((first / "config.yaml").read_text().replace("old.csv", "gone.csv"))
    metrics = adapt(first, sounds.new, tmp_path / "b", quick, test=False)
    assert "first_corpus" not in metrics
    assert "what it forgot cannot be measured" in " ".join(metrics["notes"])


def test_a_held_out_clip_is_never_replayed(sounds, tmp_path):
    rows = [["4-0.wav", "train", NEW[0]], ["0-0.wav", "validation", OLD[0]], ["1-0.wav", "validation", OLD[1]]]
    write_table(tmp_path / "new.csv", ["file_name", "split", "caption"], [*rows, ["2-8.wav", "train", OLD[2]]])
    scores = adapt(sounds.first, tmp_path / "new.csv", tmp_path / "run", AdaptSettings(epochs=1))["first_corpus"]
    assert (scores["replayed"], scores["clips"]) == (32 - 2, 12 - 1)


def test_new_words_become_one_token_each_and_leave_control_tokens_as_they_were(sounds, tmp_path):
    assert [len(ids) for ids in CaptionModel.load(sounds.folder / "adapted").token_ids(NEW)] == [5, 5]
    train(sounds.old, tmp_path, replace(sounds.asked, token="corpus", epochs=1))
    model = CaptionModel.load(tmp_path)
    start, words = model.network.bart.shared.weight[model.start_id("old")], model.network.words
    grown = with_new_words(model, [Example(CaptionedClip("train", "a", ("A walrus barks.",)), None, 0)])
    assert torch.equal(grown.network.words[:-1], words)
    assert torch.equal(grown.network.bart.shared.weight[grown.start_id("old")], start)
    assert grown.token_ids(["walrus"]) == [[len(words), 2]]


@settings(derandomize=True, max_examples=40)
@given(*[st.tuples(st.integers(1, 300), st.integers(1, 5))] * 2)
def test_an_epoch_has_from_two_to_four_fifths_of_new_captions(new, old):
    new, old = (
        [Example(CaptionedClip("train", side, ("a",) * each), None, 0)] * clips
        for side, (clips, each) in (("new", new), ("old", old))
    )
    names = [each.clip.name for each in with_replay(new, old) for _ in each.clip.captions]
    assert 0.4 <= names.count("new") / len(names) <= 0.8


def test_an_unfamiliar_sound_is_marked_wherever_its_caption_goes(sounds, tmp_path, capsys):
    files = [sounds.folder / "0-0.npy", sounds.folder / "5-12.npy"]
    assert [caption.unfamiliar for caption in Captioner(sounds.first).caption(files)] == [False, True]
    assert not Captioner(sounds.folder / "adapted")(sounds.folder / "5-0.npy").unfamiliar
    main(["caption", str(sounds.first), *map(str, files)])
    printed = capsys.readouterr()
    assert [line.endswith(" [unfamiliar sound]") for line in printed.out.splitlines()] == [False, True]
    assert "1 file(s) hold sound unlike the training audio" in printed.err
    main(["caption", str(sounds.first), *map(str, files), "--out", str(tmp_path / "a.csv")])
    rows = read_table(tmp_path / "a.csv", ["unfamiliar"]).rows
    assert [(row["caption_predicted"] in OLD, row["unfamiliar"]) for row in rows] == [(True, "no"), (True, "yes")]


@pytest.mark.parametrize("options", [[], ["--n_best", "1"]])
def test_a_mark_outlives_an_interruption_and_is_no_part_of_the_scored_caption(sounds, tmp_path, monkeypatch, options):
    def add_and_stop(*entry):
        add(*entry)
        raise KeyboardInterrupt

    add, files = Journal.add, [str(sounds.folder / name) for name in ("5-12.npy", "0-0.npy")]
    said = Captioner(sounds.first).caption(files)
    write_table(tmp_path / "said.csv", ["file_name", "caption"], zip(["5-12.wav", "0-0.wav"], said, strict=True))
    command = ["caption", str(sounds.first), *files, "--out", str(tmp_path / "a.csv"), *options]
    command += ["--page", str(tmp_path / "a.html"), "--references", str(tmp_path / "said.csv")]
    monkeypatch.setattr(Journal, "add", add_and_stop)
    with pytest.raises(SystemExit):
        main(command)
    monkeypatch.setattr(Journal, "add", add)
    main(command)
    rows = read_table(tmp_path / "a.csv", ["unfamiliar"]).rows
    assert [(row["caption_predicted"], row["unfamiliar"]) for row in rows] == [(said[0], "yes"), (said[1], "no")]
    page = (tmp_path / "a.html").read_text()
    assert page.count("[unfamiliar sound]") == 1
    exact = score_captions(said, [[each] for each in said], "cider_d").per_clip["cider_d"][0]
    assert f'{said[0]} [unfamiliar sound] <span class="score">{exact:.2f}<' in page


def test_a_run_from_before_the_marks_says_that_it_has_none(sounds, tmp_path, capsys):
    first = shutil.copytree(sounds.first, tmp_path / "first")
    card = json.loads((first / "model.json").read_text())
    del card["knows_familiar"]
    (first / "model.json").write_text(json.dumps(card | {"format_version": 3}))
    main(["caption", str(first), str(sounds.folder / "5-12.npy"), "--out", str(tmp_path / "a.csv")])
    assert "cannot mark unfamiliar sounds" in capsys.readouterr().err
    assert list(read_table(tmp_path / "a.csv", ["file_name"]).columns) == ["file_name", "caption_predicted"]


@pytest.mark.parametrize("has_split", [False, True])
def test_no_group_is_both_trained_on_and_held_out(sounds, tmp_path, has_split):
    rows = [
        [f"{sound}-{index}.wav", OLD[sound], f"tape {sound}-{index // 3}", "val" if index >= 11 else "train"]
        for sound in range(4)
        for index in range(13)
    ]
    columns = ["file_name", "caption", "Group", "split"][: 3 + has_split]
    write_table(tmp_path / "tapes.csv", columns, [row[: len(columns)] for row in rows])
    parts = lightning_modules(tmp_path / "tapes.csv", sounds.asked)[0]._task.parts
    trained, held_out = ({each.clip.group for each in part} for part in (parts.train, parts.validation))
    assert (bool(trained), bool(held_out), trained & held_out) == (True, True, set())


def test_the_presets_start_from_what_was_measured_to_be_best(sounds):
    for preset, expected in {"default": ("scaled", 64), "small": ("scaled", 64), "thesis": ("bart", 0)}.items():
        chosen = TrainSettings.from_preset(preset)
        assert (chosen.model.init, chosen.decoding.draws) == expected
    small = TrainSettings.from_preset("small", encoder=sounds.asked.encoder)
    few = lightning_modules(sounds.old, small)[0]._task.settings
    assert (few.weight_decay, few.mixup, few.masking) == (1, 0.4, 0.3)
