"""Writes one tiny example of everything that users store, with what today's code reads from it.

    uv run tests/stored_examples.py NAME [--detector]

Run it when a format gets a new version. It adds tests/stored/NAME; the folders that are there already stay for good.
With --detector it holds only a detector and its survey.
All the audio, captions and weights are synthetic.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

import aac_caption
import audiofeat
import numpy as np
import petl_methods as petl
import sonar_cls
import soundfile
import torch
from aac_caption.cli import main as caption_command
from audiofeat.testing import write_tiny_backbone, write_tiny_whisper
from petl_methods.experiment.files.journal import Journal
from petl_methods.experiment.files.tables import write_table
from petl_methods.experiment.training.progress import Progress
from sonar_cls.cli import main as sonar_command
from sonar_cls.data.annotations.synthetic_calls import simulate_calls

STORED = Path(__file__).resolve().with_name("stored")
# Runs record absolute paths. This stands for the example's folder in them.
PLACE = "/STORED"
PITCHES = {"dog": 300, "bird": 2000}
METHODS = ("hpt", "hpt-gated+lora:rank=2", "adapter:reduction=4", "ssf", "bitfit", "full:blocks=0")
FEATURES = audiofeat.FeatureSettings(sample_rate=8000, segment_seconds=1, bands=16)
ENCODER = audiofeat.EncoderSettings("backbone", patch_stride=32)
STUDY = "seeds: [0]\nmethods: {Probe: {method: linear}, HPT: {method: hpt-gated}}\n"
CPU = sonar_cls.Hardware(accelerator="cpu", precision="fp32", checkpoint_seconds=0)
_SONAR = {"backbone": "backbone", "sample_rate": 8000, "segment_seconds": 1.0, "bands": 16, "epochs": 2}


@contextmanager
def working_in(folder):
    """Caches and journals know a file by its path and time, which a copy changes. Here, by its last two names."""
    with (
        mock.patch.dict(os.environ, AUDIOFEAT_CACHE=str(folder / "cache")),
        mock.patch("audiofeat.store.cache.fingerprint", lambda path: Path(path).parts[-2:]),
        mock.patch("petl_methods.experiment.files.journal._identity", lambda path: "/".join(path.parts[-2:])),
        chdir(folder),
    ):
        yield


def move(source, target, old_place, new_place):
    shutil.copytree(
        source, target, ignore=shutil.ignore_patterns(".*partial*", "*.lock", "*.png", "report.*", "*.html")
    )
    for path in (path for path in target.rglob("*") if path.suffix in (".json", ".jsonl", ".yaml", ".csv", ".written")):
        path.write_bytes(path.read_bytes().replace(old_place.encode(), new_place.encode()))


def recordings():
    return audiofeat.find_audio("audio")


def tuned_output(backbone):
    with torch.no_grad():
        return backbone.eval()(torch.linspace(-1, 1, 16 * 26).view(1, 16, 26)).flatten().tolist()


def _write_inputs():
    write_tiny_backbone("backbone", width=16, blocks=1)
    rows, time = [], np.arange(8000) / 8000
    for label, pitch in PITCHES.items():
        Path("audio", label).mkdir(parents=True)
        for take, split in enumerate(("train", "train", "validation", "validation", "test")):
            samples = 0.3 * np.sin(2 * np.pi * pitch * (1 + take / 20) * time)
            soundfile.write(name := f"audio/{label}/{take}.flac", samples, 8000, "PCM_S8")
            rows.append([name, split, f"a {label} calls twice", label])
    write_table("captions.csv", ["file_name", "split", "caption", "keywords"], rows)


def _interrupted(train, *arguments):
    save = Progress.save

    def save_and_stop(*state):
        save(*state)
        raise InterruptedError

    with mock.patch.object(Progress, "save", save_and_stop), suppress(InterruptedError):
        train(*arguments)


def _write_journal():
    add = Journal.add

    def add_and_stop(*entry):
        add(*entry)
        raise KeyboardInterrupt

    with mock.patch.object(Journal, "add", add_and_stop), suppress(SystemExit):
        caption_command(["caption", "captioner", "audio", "--out=heard.csv"])


def _write_sonar():
    settings = sonar_cls.TrainSettings(**_SONAR, method="hpt-gated+lora:rank=2", learning_rate=0.01, hardware=CPU)
    sonar_cls.train("audio", "sonar", settings)
    sonar_cls.train("audio", "sonar-paper", sonar_cls.TrainSettings.from_preset("paper", **_SONAR, max_frequency=4000))
    _interrupted(sonar_cls.train, "audio", "sonar-unfinished", settings)
    Path("study.yaml").write_text(f"{STUDY}settings: {json.dumps(_SONAR)}\n")
    sonar_cls.run_study("study.yaml", "audio", "study")
    return {
        run: [sonar_cls.Classifier(run, hardware=CPU).predict(path).probabilities.tolist() for path in recordings()]
        for run in ("sonar", "sonar-paper")
    }


def found_events(run="detector"):
    events = sonar_cls.Detector(run, hardware=CPU).detect(audiofeat.find_audio("calls")[0], threshold=0.05)
    return [[event.start, event.end, event.score] for event in events]


def _write_pooled():
    """A joined and tuned classifier, an automatic choice, and a detector with its survey's window scores."""
    write_tiny_whisper("whisper", width=16, blocks=1)
    both = {"backbone": "whisper+backbone:1", "epochs": 1, "hardware": CPU}
    sonar_cls.train("audio", "pooled", sonar_cls.TrainSettings(**both, method="lora:rank=2", segment_seconds=1))
    sonar_cls.train(
        "audio", "auto", sonar_cls.TrainSettings(**both, method="auto", budget_minutes=1e-9, sample_rate=4000)
    )
    simulate_calls("calls", days=1, seconds=60, loudness=8)
    sonar_cls.train("calls", "detector", sonar_cls.TrainSettings(task="detect", method="linear", backbone="none"))
    sonar_command(["detect", "detector", "calls", "--out=found/events.csv"])
    shutil.rmtree("cache/vectors")
    shutil.rmtree("cache/window_scores")
    runs = {run: sonar_cls.Classifier(run, hardware=CPU) for run in ("pooled", "auto")}
    return {run: [each.predict(path).probabilities.tolist() for path in recordings()] for run, each in runs.items()}


def _write_detector():
    """A tuned one, and its survey's tokens and peaks."""
    write_tiny_whisper("whisper", width=16, blocks=1)
    simulate_calls("calls", days=1, seconds=60, loudness=8)
    chosen = {"method": "lora:rank=2", "backbone": "whisper", "level": "ignore", "epochs": 1, "hardware": CPU}
    sonar_cls.train("calls", "detector", sonar_cls.TrainSettings(task="detect", **chosen))
    sonar_command(["detect", "detector", "calls", "--out=found/events.csv"])
    shutil.rmtree("cache")
    return {"events": found_events()}


def _write_captioners():
    decoding = aac_caption.Decoding(min_tokens=1, draws=8)
    fitting = {"epochs": 200, "validate_every": 200, "select": "loss", "learning_rate": 3e-3, "dropout": 0.0}
    model = {
        "model": aac_caption.Architecture(width=32, decoder_layers=1, feed_forward=8),
        "encoder": ENCODER,
        "token": "corpus",
        "decoding": decoding,
    }
    aac_caption.train("captions.csv", "captioner", aac_caption.TrainSettings.from_preset("small", **fitting, **model))
    Path("reworded.csv").write_text(Path("captions.csv").read_text().replace("calls twice", "twice"))
    rewording = aac_caption.AdaptSettings.from_preset("small", method="lora:targets=all,rank=2,alpha=16", **fitting)
    aac_caption.adapt("captioner", "reworded.csv", "captioner/tunings/reworded", rewording)

    # No dropout or augmentation, whose random numbers differ between versions of transformers.
    steady = {"epochs": 2, "min_steps": 0, "learning_rate": 0.03, "dropout": 0.0, "hardware": CPU}
    brief = aac_caption.AdaptSettings.from_preset("small", method="hpt-gated", domain="animals", **steady)
    aac_caption.adapt("captioner", "captions.csv", "captioner/tunings/animals", brief)
    _interrupted(aac_caption.adapt, "captioner", "captions.csv", "tuning-unfinished", brief)
    _write_journal()
    tokenizer = aac_caption.load_tokenizer("captioner/tokenizer")
    runs = ("captioner", "captioner/tunings/reworded")
    return {
        "captions": {run: aac_caption.Captioner(run).caption(recordings()) for run in runs},
        "tokens": {text: tokenizer(text)["input_ids"] for text in ("A dog calls.", "Un cri d'émeu")},
    }


def _write_tunings():
    outputs = {}
    for number, methods in enumerate(METHODS):
        torch.manual_seed(number)
        petl.attach(backbone := audiofeat.load_backbone("backbone"), methods, train=["final_norm"])
        for parameter in filter(lambda tensor: tensor.requires_grad, backbone.parameters()):
            parameter.data += 0.1 * torch.randn_like(parameter)
        petl.save(backbone, folder := f"tunings/{number}")
        outputs[folder] = tuned_output(backbone)
    return outputs


def _write_caches():
    features = audiofeat.cached_features([audiofeat.Clip(path) for path in recordings()], FEATURES, workers=1)
    embeddings = audiofeat.cached_embeddings(recordings(), ENCODER, device="cpu")
    return {"features": features[:].mean((1, 2)).tolist(), "embeddings": [each[0].tolist() for each in embeddings]}


if __name__ == "__main__":
    name, *only_detector = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, working_in(folder := Path(scratch).resolve()):
        if only_detector:
            expected = _write_detector()
        else:
            _write_inputs()
            expected = {"caches": _write_caches(), "tunings": _write_tunings(), "sonar": _write_sonar()}
            expected["sonar"] |= _write_pooled()
            expected |= {"events": found_events()} | _write_captioners()
        Path("expected.json").write_text(json.dumps(expected))
        move(folder, STORED / name, str(folder), PLACE)
