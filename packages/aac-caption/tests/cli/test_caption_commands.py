"""The commands, and the path from real audio files."""

import csv
import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import soundfile
from aac_caption.cli import COMMANDS, main
from aac_caption.corpora.scenes import make_scenes
from aac_caption.inference.captioner import Captioner
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.captions import Caption, ScoredCaption
from aac_caption.workflows.demo import demo as run_demo
from audiofeat.testing import write_tiny_backbone, write_tiny_passt
from petl_methods.errors import InputError


def run(*arguments):
    main([str(argument) for argument in arguments])


def fails(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert stop.value.code in (1, 2)
    return capsys.readouterr().err.splitlines()[-1]


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def noise(path, seconds, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, round(seconds * rate)), rate)
    return path


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, run_demo(out=folder, encoder=str(write_tiny_backbone(folder / "backbone")), scenes=48)


def test_the_demo_labels_its_scenes_as_synthetic_and_can_be_repeated(demo, capsys):
    folder, text = demo
    assert text.startswith("SYNTHETIC")
    assert "in the domain, before" in text
    assert "outside it, after" in text
    run("demo", "--out", folder, "--encoder", folder / "backbone", "--scenes", 48)
    assert capsys.readouterr().out == text + "\n"


@pytest.mark.filterwarnings("error")
def test_files_of_any_length_are_captioned_and_a_broken_one_loses_nothing(demo, tmp_path, capsys):
    for name, seconds, rate in [(" a.wav", 0.02, 8000), ("night/=b.flac", 65, 22050), ("z.wav", 2, 44100)]:
        noise(tmp_path / "in" / name, seconds, rate)
    (tmp_path / "in/broken.wav").write_text("no audio")
    (tmp_path / "in/site").symlink_to(tmp_path / "unplugged")
    arguments = ["caption", demo[0] / "generic", tmp_path / "in", "--tuning", "animals", "--out", tmp_path / "out.csv"]
    assert fails(capsys, *arguments) == "error: 2 of 5 files could not be read."
    assert rows_of(tmp_path / "out.csv")[-2][0:3:2] == ["night/=b.flac", "65.0"]
    fails(capsys, *arguments, "--window_seconds", 0, "--overwrite")
    header, *rows = rows_of(tmp_path / "out.csv")
    assert header == ["file_name", "caption_predicted", "unfamiliar"]
    assert [name for name, *_ in rows] == [" a.wav", "night/=b.flac", "z.wav"]
    assert rows[2][1] == Captioner(demo[0] / "generic", tuning="animals")(tmp_path / "in/z.wav") != ""
    assert "--overwrite" in fails(capsys, *arguments)


def test_a_moved_encoder_is_accepted_and_another_is_refused(demo, tmp_path):
    clip, generic = noise(tmp_path / "a.wav", 1), demo[0] / "generic"
    moved = shutil.copytree(demo[0] / "backbone", tmp_path / "moved")
    assert Captioner(generic, encoder=moved)(clip) == Captioner(generic)(clip)
    with pytest.raises(InputError, match="not the one that this run was trained with"):
        Captioner(generic, encoder=write_tiny_backbone(tmp_path / "other", seed=1))(clip)


def test_the_thesis_preset_runs_from_audio_through_passt_and_names_bad_input_first(demo, tmp_path, capsys):
    scenes = shutil.copytree(demo[0] / "scenes", tmp_path / "scenes")
    arguments = ["train", scenes / "synthetic-scenes-48.csv", "--preset", "thesis", "--out", tmp_path / "run"]
    arguments += ["--epochs", 1, "--model.width", 24, "--decoding.max_tokens", 6, "--encoder.name", tmp_path / "p.pt"]
    assert "p.pt" in fails(capsys, *arguments)
    write_tiny_passt(tmp_path / "p.pt")
    (scenes / "audio/synthetic-0007.wav").write_text("no audio")
    with pytest.raises(SystemExit):
        run(*arguments)
    assert "synthetic-0007.wav" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
    noise(scenes / "audio/synthetic-0007.wav", 1)
    run(*arguments)
    card = json.loads((tmp_path / "run/model.json").read_text())
    assert (card["embedding_width"], card["positions"]) == (527 + 32, 1)


def test_adapt_caption_and_score_agree(toy, generic, tmp_path, capsys):
    copy = shutil.copytree(generic, tmp_path / "generic")
    run("adapt", copy, toy.data, "--domain", "pets=dog", "--epochs", 1, "--learning-rate", 0.1)
    run("caption", copy, *toy.test_files, "--tuning", "pets", "--out", tmp_path / "out.csv")
    capsys.readouterr()
    run("score", tmp_path / "out.csv", "--references", toy.data, "--metrics", "cider_d", "--json")
    scored = json.loads(capsys.readouterr().out)["cider_d"]
    run("evaluate", copy, toy.data, "--tuning", "pets", "--json")
    evaluated = json.loads(capsys.readouterr().out)["all"]["cider_d"]
    assert scored == evaluated == json.loads((copy / "tunings/pets/metrics.json").read_text())["test"]["all"]["cider_d"]
    assert 'no tuning "cats". It has: pets' in fails(capsys, "caption", copy, "a.npy", "--tuning", "cats")


def test_the_terminal_gets_a_line_per_file_with_the_asked_decoding(toy, generic, capsys):
    run("caption", generic, toy.test_files[0])
    assert capsys.readouterr().out == "toy-test-0.wav: a dog barks and then a bird sings\n"
    run("caption", generic, toy.test_files[0], "--decoding.min_tokens", 1, "--decoding.max_tokens", 3)
    assert capsys.readouterr().out == "toy-test-0.wav: a dog barks\n"
    for option, message in [("--decoding.width=2", "width"), ("--decoding.beams=2.5", "beams")]:
        assert message in fails(capsys, "caption", generic, toy.test_files[0], option)


def test_a_run_on_precomputed_embeddings_captions_without_its_training_folder(toy, generic, tmp_path, capsys):
    copy = shutil.copytree(generic, tmp_path / "run")
    card = json.loads((copy / "model.json").read_text())
    card["encoder"]["folder"] = str(tmp_path / "gone")
    (copy / "model.json").write_text(json.dumps(card))
    assert Captioner(copy)(toy.test_files[0]) == "a dog barks and then a bird sings"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "cut short", "is damaged"),
        ("model.json", '{"format_version": 5}', "Upgrade"),
        ("model.json", '{"format_version": 1}', "is damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_one_clear_line(toy, generic, tmp_path, capsys, name, content, message):
    copy = shutil.copytree(generic, tmp_path / "run")
    (copy / name).write_text(content)
    assert message in fails(capsys, "caption", copy, toy.test_files[0])


def test_help_and_a_mistyped_option_or_method_import_nothing_heavy(generic):
    script = (
        "import sys, contextlib\nfrom aac_caption.cli import COMMANDS, main\n"
        "for name in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help_all'])\n"
        "run = sys.argv[1]\n"
        "for line in (['adapt', run, 'x', '--method=lorra'], ['train', 'x', '--metrics=ciderr'],\n"
        "             ['train', 'x', '--epoch_s=1'],\n"
        "             ['caption', run, 'x', '--decoding.beems=2'], ['evaluate', run, 'x', '--metrics=ciderr']):\n"
        "    with contextlib.suppress(SystemExit): main(line)\n"
        "assert not {'torch', 'transformers', 'lightning', 'datasets'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, generic], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [done.stderr.count(word) > 0 for word in ("lorra", "ciderr", "epoch_s", "beems")] == [True] * 4
    assert " ".join(done.stdout.split()).count("Captions per step") == 2


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_fits_one_screen(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")
    assert len(capsys.readouterr().out.splitlines()) <= 24


def test_an_interrupted_table_of_captions_goes_on_where_it_stopped(toy, generic, tmp_path, monkeypatch):
    command = ["caption", str(generic), *map(str, toy.test_files), "--out"]
    main([*command, str(tmp_path / "whole.csv")])
    stream, asked = Captioner._stream_ranked, []

    def interrupted_once(self, paths, count, whole):
        asked.append(len(paths))
        yield from islice(stream(self, paths, count), 5 if len(asked) == 1 else None)
        if len(asked) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Captioner, "_stream_ranked", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        main([*command, str(tmp_path / "out.csv")])
    main([*command, str(tmp_path / "out.csv")])
    assert asked == [13, 8]
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_tokenizer_or_the_demos_audio_is_one_line(generic, tmp_path):
    (tmp_path / "tokenizer").mkdir()
    (tmp_path / "tokenizer" / "tokenizer.json").symlink_to("/dev/full")
    with pytest.raises(InputError, match=r"tokenizer could not be written: No space"):
        CaptionModel.load(generic).save(tmp_path)
    (tmp_path / "audio").mkdir()
    (tmp_path / "audio" / "synthetic-0000.wav").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space.*synthetic-0000\.wav"):
        make_scenes(tmp_path, 1)


def test_no_output_replaces_an_input_even_with_overwrite(toy, generic, tmp_path, capsys):
    copy, data = shutil.copytree(generic, tmp_path / "run"), shutil.copy(toy.data, tmp_path / "toy.csv")
    clip, captions = shutil.copy(toy.test_files[0], tmp_path / "a.npy"), copy / "test_captions.csv"
    for *arguments, victim in [
        ("evaluate", copy, data, "--out", data),
        ("evaluate", copy, data, "--out", copy / "model.json"),
        ("caption", copy, clip, "--out", clip),
        ("score", captions, "--references", data, "--per_clip", data),
        ("score", captions, "--references", data, "--per_clip", captions),
    ]:
        before = victim.read_bytes()
        assert "one of this job's inputs" in fails(capsys, *arguments, victim, "--overwrite")
        assert victim.read_bytes() == before


def test_an_interrupted_job_is_not_dropped_by_another_with_the_same_out(toy, generic, tmp_path, monkeypatch, capsys):
    def interrupted(self, paths, count, whole):
        yield [ScoredCaption(Caption("a dog barks"), 0)]
        raise KeyboardInterrupt

    monkeypatch.setattr(Captioner, "_stream_ranked", interrupted)
    out = ["--out", tmp_path / "out.csv"]
    with pytest.raises(SystemExit, match="130"):
        run("caption", generic, *toy.test_files[:2], *out)
    assert "another job's results" in fails(capsys, "caption", generic, toy.test_files[5], *out)
    assert "another job's results" in fails(capsys, "caption", generic, *toy.test_files[:2], "--n_best", 2, *out)


def test_the_store_lists_the_embeddings_of_a_run(generic, capsys):
    run("store")
    assert "embeddings by precomputed" in capsys.readouterr().out
