"""What earlier releases stored must open whole, and give what it gave then."""

import json
import shutil
from pathlib import Path
from unittest import mock

import aac_caption
import audiofeat
import numpy as np
import onnxruntime
import petl_methods as petl
import pytest
import sonar_cls
import soundfile
from aac_caption.cli import main as caption_command
from safetensors.numpy import load_file
from sonar_cls.cli import main as sonar_command
from sonar_cls.models.kept import key_of
from sonar_cls.models.model import Model
from stored_examples import (
    CPU,
    ENCODER,
    FEATURES,
    PLACE,
    STORED,
    found_events,
    move,
    recordings,
    tuned_output,
    working_in,
)

DETECTORS = sorted(path.parent.name for path in STORED.glob("*/detector"))


@pytest.fixture(params=sorted(path.parent.name for path in STORED.glob("*/sonar")))
def expected(request, tmp_path):
    """Works in a copy of one release's examples."""
    folder = tmp_path.resolve() / "stored"
    move(STORED / request.param, folder, PLACE, folder.as_posix())
    with working_in(folder):
        yield json.loads(Path("expected.json").read_bytes())


def assert_same_weights(first, second):
    weights = [load_file(Path(folder, "tuning.safetensors")) for folder in (first, second)]
    assert weights[0].keys() == weights[1].keys()
    for name in weights[0]:
        np.testing.assert_allclose(weights[0][name], weights[1][name], atol=1e-3)


def test_a_sonar_run_gives_its_probabilities(expected):
    for run, probabilities in expected["sonar"].items():
        classifier = sonar_cls.Classifier(run, hardware=CPU)
        assert classifier.classes == ("bird", "dog")
        found = [classifier.predict(path).probabilities for path in recordings()]
        np.testing.assert_allclose(found, probabilities, atol=1e-3)


@pytest.mark.parametrize("expected", DETECTORS, indirect=True)
def test_a_detector_finds_its_events_and_a_survey_keeps_its_window_scores(expected):
    assert len(expected["events"]) >= 6
    np.testing.assert_allclose(found_events(), expected["events"], atol=1e-2)
    # Kept scores know a file by its time, which a checkout does not keep.
    (kept,), (recording,) = Path("found").rglob("*.npz"), audiofeat.find_audio("calls")
    kept.rename(kept.with_stem(key_of(audiofeat.Clip(recording))))
    with mock.patch.object(Model, "load", side_effect=AssertionError("the model ran")):
        survey = sonar_cls.detect("detector", "calls", "found/again.csv", threshold=0.05)
    np.testing.assert_allclose(
        [[row["start"], row["end"], row["score"]] for row in survey], expected["events"], atol=1e-2
    )


@pytest.mark.parametrize("expected", ["0.3-detector"], indirect=True)
def test_a_surveys_tokens_give_its_events_with_no_backbone(expected):
    (kept,), (recording,) = Path("found").rglob("*.tokens"), audiofeat.find_audio("calls")
    kept.rename(kept.with_stem(key_of(audiofeat.Clip(recording))))
    shutil.rmtree("whisper")
    survey = sonar_cls.detect("detector", "calls", "found/again.csv", threshold=0.05)
    np.testing.assert_allclose([[e["start"], e["end"], e["score"]] for e in survey], expected["events"], atol=1e-2)


@pytest.mark.parametrize("expected", ["0.2"], indirect=True)
def test_window_scores_of_version_1_are_computed_again_where_a_recording_has_dead_time(expected):
    (kept,), (recording,) = Path("found").rglob("*.npz"), audiofeat.find_audio("calls")
    samples, rate = soundfile.read(recording)
    soundfile.write(recording, samples * (np.arange(len(samples)) < 30 * rate), rate)
    kept.rename(kept.with_stem(key_of(audiofeat.Clip(recording))))
    ends = [row["end"] for row in sonar_cls.detect("detector", "calls", "found/again.csv", threshold=0.05)]
    assert max(ends) < 31 < max(end for _, end, _ in expected["events"])


@pytest.mark.parametrize("expected", ["0.2"], indirect=True)
def test_a_detector_that_scores_windows_exports_as_it_did(expected):
    exported = sonar_cls.export("detector", "model.onnx")
    session = onnxruntime.InferenceSession(exported.path)
    assert (exported.runner, session.get_modelmeta().custom_metadata_map["format_version"]) == (None, "1")
    assert [each.name for each in session.get_outputs()] == ["probabilities", "logits"]


def test_a_runs_config_and_split_file_give_its_split_again(expected):
    sonar_command(
        ["train", "--config=sonar/config.yaml", "--split.file=sonar/split.csv", "--split.seed=9", "--out=new"]
    )
    old, new = (json.loads(Path(run, "metrics.json").read_bytes()) for run in ("sonar", "new"))
    assert (new["split"]["kind"], new["split"]["fingerprint"]) == ("file", old["split"]["fingerprint"])
    assert new["trainable_parameters"] == old["trainable_parameters"]


@pytest.mark.parametrize(
    ("main", "command", "run", "weights", "finished"),
    [
        (sonar_command, "train", "sonar-unfinished", "weights", "sonar"),
        (caption_command, "adapt", "tuning-unfinished", "tuning", "captioner/tunings/animals"),
    ],
)
def test_an_unfinished_run_resumes_to_the_finished_ones_weights(
    expected, capsys, main, command, run, weights, finished
):
    asked = json.loads(Path(run, "run.json").read_bytes())["asked"]
    Path("asked.yaml").write_text(json.dumps(asked))
    main([command, "--config=asked.yaml", f"--out={run}"])
    assert "Resuming at step 1 of 2" in capsys.readouterr().err
    assert_same_weights(Path(run, weights), Path(finished, weights))


def test_unfinished_captions_go_on(expected, capsys):
    if not Path("heard.csv.unfinished").exists():
        pytest.skip("this release's example of a journal is a survey's")
    caption_command(["caption", "captioner", "audio", "--out=heard.csv"])
    assert "1 done already" in capsys.readouterr().err
    lines = Path("heard.csv").read_text().splitlines()[1:]
    assert [line.partition(",")[2] for line in lines] == expected["captions"]["captioner"]


def test_an_unfinished_survey_goes_on(expected, capsys):
    if not Path("survey.csv.unfinished").exists():
        pytest.skip("this release's surveys keep window scores, and no journal")
    # A journal knows a file by its place, size and time, which a checkout does not keep.
    journal, done = Path("survey.csv.unfinished"), Path("audio/bird/0.flac").resolve()
    identity = json.dumps(f"{done} {done.stat().st_size} {done.stat().st_mtime_ns}")
    journal.write_text(journal.read_text().replace('"bird/0.flac"', identity))
    sonar_command(["predict", "sonar", "audio", "--out=survey.csv"])
    assert "Took the scores of 1 file" in capsys.readouterr().err
    assert not journal.exists()
    found = np.loadtxt("survey.csv", delimiter=",", skiprows=1, usecols=(4, 5))
    np.testing.assert_allclose(found, np.concatenate(expected["sonar"]["sonar"]), atol=1e-3)


def test_a_study_reports_on_its_runs_and_trains_none_again(expected):
    tables = {name: Path("study", name).read_text(encoding="utf-8") for name in ("accuracy.csv", "runs.csv")}
    for name in tables:
        Path("study", name).unlink()
    assert sonar_cls.run_study("study.yaml", "audio", "study").failures == {}
    assert {name: Path("study", name).read_text(encoding="utf-8") for name in tables} == tables


def test_a_captioner_and_its_tuning_give_their_captions(expected):
    assert len({caption for captions in expected["captions"].values() for caption in captions}) == 4
    for run, captions in expected["captions"].items():
        assert aac_caption.Captioner(run).caption(recordings()) == captions


def test_a_tokenizer_gives_its_ids(expected):
    tokenizer = aac_caption.load_tokenizer("captioner/tokenizer")
    assert {text: tokenizer(text)["input_ids"] for text in expected["tokens"]} == expected["tokens"]


def test_a_tuning_of_each_method_gives_its_output(expected):
    backbone = audiofeat.load_backbone("backbone")
    untuned = tuned_output(backbone)
    for folder, output in expected["tunings"].items():
        petl.load(backbone, folder)
        np.testing.assert_allclose(tuned_output(backbone), output, atol=1e-4)
        assert not np.allclose(untuned, output, atol=1e-2)


def test_the_caches_are_read_and_not_made_again(expected):
    with mock.patch("audiofeat.audio.reading._opened", side_effect=AssertionError("audio was decoded")):
        features = audiofeat.cached_features([audiofeat.Clip(path) for path in recordings()], FEATURES)
        embeddings = audiofeat.cached_embeddings(recordings(), ENCODER, device="cpu")
    np.testing.assert_allclose(features[:].mean((1, 2)), expected["caches"]["features"], rtol=1e-5)
    assert [each[0].tolist() for each in embeddings] == expected["caches"]["embeddings"]
