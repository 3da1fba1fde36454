"""Pretrained Whisper captioners, on a generated one. transformers' own classes are the oracle."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import petl_methods as petl
import pytest
import soundfile
import torch
import transformers
from aac_caption import AdaptSettings, Captioner, Decoding, InputError, adapt
from aac_caption.cli import main
from aac_caption.model.batches import batch_of, caption_row
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.testing import write_tiny_captioner
from aac_caption.model.tokenizer import clean_caption
from aac_caption.runs import DEFAULT_CAPTIONER, is_hub_name
from audiofeat import AudioError, load_encoder
from audiofeat.testing import write_tiny_backbone
from petl_methods.experiment.files import write_table

RATE = 16000
PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>clotho > caption: "
SHORT = {"max_tokens": 8}


def tone(hz, seconds=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, round(seconds * RATE))
    samples = 0.3 * np.sin(2 * np.pi * hz * np.arange(len(noise)) / RATE) + noise
    return (samples - samples.mean()).astype(np.float32)  # Reading takes any offset away.


def command(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("whisper"), []
    for index, split in enumerate(["train"] * 4 + ["validation"] * 2 + ["test"] * 2):
        soundfile.write(folder / f"{index}.wav", tone((200, 3000)[index % 2], seed=index), RATE, "FLOAT")
        rows.append([f"{index}.wav", split, ("Hum", "Peep")[index % 2]])
    write_table(folder / "tones.csv", ["file_name", "split", "caption"], rows)
    return SimpleNamespace(
        model=write_tiny_captioner(folder / "model"), data=folder / "tones.csv", wav=folder / "6.wav"
    )


def oracle(folder):
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    prompt = processor.tokenizer(PROMPT, add_special_tokens=False)["input_ids"]
    return transformers.WhisperForConditionalGeneration.from_pretrained(folder), processor, prompt


def generated(whisper, processor, prompt, samples, beams=4):
    features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    search = {"num_beams": beams, "early_stopping": beams > 1, "no_repeat_ngram_size": 3, "max_new_tokens": 8}
    tokens = transformers.GenerationMixin.generate(
        whisper, features, decoder_input_ids=torch.tensor([prompt]), **search
    )
    return clean_caption(processor.tokenizer.decode(tokens[0, len(prompt) :], skip_special_tokens=True))


@pytest.mark.parametrize("beams", [1, 4])
def test_captions_equal_those_of_generate_whatever_the_clips_length(tiny, beams):
    clips = [tone(200, 0.5), tone(3000, 30), 0.001 * tone(900, 12.3)]
    ours = Captioner(tiny.model, decoding=SHORT | {"beams": beams}).caption(clips, sample_rate=RATE)
    assert ours == [generated(*oracle(tiny.model), samples, beams) for samples in clips]
    assert all(ours)
    assert len(set(ours)) > 1


def test_the_loss_of_a_clips_captions_in_one_row_is_transformers_loss_of_each(tiny):
    model, (whisper, processor, prompt), samples = CaptionModel.load(tiny.model), oracle(tiny.model), tone(500)
    features, expected = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features, 0
    captions = model.token_ids(["A hum.", "Some <|en|> whistle"])
    assert [ids.count(prompt[1]) for ids in captions] == [0, 0]
    for ids in captions:
        labels = torch.tensor([[-100] * (len(prompt) - 1) + ids])
        loss = whisper(features, decoder_input_ids=torch.tensor([prompt + ids[:-1]]), labels=labels).loss
        expected += loss.item() * len(ids)
    row = caption_row([[model.start_id(None), *ids] for ids in captions])
    batch = batch_of([load_encoder(model.encoder).embed_array(samples, RATE)], [row], model.positions)
    assert model.network(*batch).item() == pytest.approx(expected, rel=1e-4)


def test_a_first_caption_needs_no_run_and_shows_the_licence(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny.model, DEFAULT_CAPTIONER)  # A folder with a hub model's name is opened in its place.
    Path("site").mkdir()
    shutil.copy(tiny.wav, "site")
    Path("site/config.json").write_text('{"gain": 2}')
    command("caption", "site", "--decoding.max_tokens", 8)
    printed = capsys.readouterr()
    assert printed.out == f"6.wav: {Captioner(decoding=SHORT)(tiny.wav)}\n"
    assert "cc-by-nc-4.0, which forbids commercial use" in printed.err
    assert "cannot mark unfamiliar sounds" in printed.err
    command("evaluate", "pretrained", tiny.data, "--decoding.max_tokens", 2)
    first, *_, last = capsys.readouterr().out.splitlines()
    assert (first, last[:5]) == ("The captions of 2 clips score 0.000 in CIDEr-D.", "Next,")


def test_whisper_is_never_given_more_than_it_hears_nor_silence(tiny):
    captioner, long = Captioner(tiny.model, decoding={"max_tokens": 2}), tone(200, 40)
    assert captioner(np.zeros(RATE), sample_rate=RATE) == "no signal"
    windows = captioner._encoder_for(long).embed_windows(long, 30, RATE)
    assert [(start, end) for start, end, _ in windows] == [(0, 20), (20, 40)]
    assert captioner(long, sample_rate=RATE)
    with pytest.raises(AudioError, match="at most 30 s"):
        list(captioner.timeline(long, 40, sample_rate=RATE))


@pytest.mark.parametrize(
    "method", [None, "full", "freeze:roles=encoder", "hpt-gated+adapter:reduction=4", "ssf+bitfit"]
)
def test_any_method_adapts_it_and_transformers_gives_the_adapted_captions(tiny, tmp_path, method):
    asked = AdaptSettings(method=method, epochs=2, learning_rate=0.02, select="loss", validate_every=2)
    model = write_tiny_captioner(tmp_path / "model")
    with pytest.MonkeyPatch.context() as patch:  # Random weights would talk to the limit.
        patch.setattr("aac_caption.model.caption_model.Decoding", lambda **kept: Decoding(**kept | SHORT))
        metrics = adapt(model, tiny.data, tmp_path / "run", asked, test=False)
    assert "cannot be measured" in " ".join(metrics["notes"])
    is_whole = (tmp_path / "run/whisper").is_dir()
    assert is_whole == (method in ("full", "freeze:roles=encoder"))
    whisper, processor, prompt = oracle(tmp_path / "run/whisper" if is_whole else model)
    if not is_whole:
        petl.load(whisper, tmp_path / "run/tuning")
    ours, before = (Captioner(run, decoding=SHORT).n_best(tiny.wav, 1)[0] for run in (tmp_path / "run", model))
    assert ours.caption == generated(whisper, processor, prompt, tone(200, seed=6))
    assert ours.score != pytest.approx(before.score, abs=1e-3)


def test_a_hub_models_tuning_remembers_its_name(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: {"lab/ears": str(tiny.model)}[name])
    monkeypatch.setattr("aac_caption.model.caption_model.Decoding", lambda **kept: Decoding(**kept | SHORT))
    command("adapt", "lab/ears", tiny.data, "--epochs", 1)
    assert json.loads(Path("runs/tones/model.json").read_text())["hub_base"] == "lab/ears"
    command("caption", "runs/tones", tiny.wav, "--page", "a.html")
    assert "<dt>before</dt>" in Path("a.html").read_text(encoding="utf-8")


def test_a_slip_in_a_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    names = ["runs/whisper-typo", "mine/typo", "site/whisper.wav", "../x", "typo", "a/b/c", DEFAULT_CAPTIONER]
    assert [name for name in names if is_hub_name(name)] == [DEFAULT_CAPTIONER]


def test_a_default_that_cannot_be_had_is_not_blamed_on_a_name_that_was_never_typed(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no network")

    monkeypatch.chdir(tmp_path)
    for name in ("snapshot_download", "get_hf_file_metadata"):
        monkeypatch.setattr(f"huggingface_hub.{name}", unreachable)
    with pytest.raises(InputError, match=r"the default captioner, .* could not be downloaded \(no network\)"):
        Captioner()


def test_what_is_no_whisper_captioner_or_cannot_work_with_one_is_one_clear_line(tiny, tmp_path):
    with pytest.raises(InputError, match="it is a audio-spectrogram-transformer model"):
        Captioner(write_tiny_backbone(tmp_path / "ast"))
    (shutil.copytree(tiny.model, tmp_path / "cut") / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match="cannot be opened as a Whisper captioner"):
        Captioner(tmp_path / "cut")
    with pytest.raises(InputError, match="cannot use draws"):
        Captioner(tiny.model, decoding={"draws": 4})
    with pytest.raises(InputError, match="no control tokens"):
        adapt(tiny.model, tiny.data, tmp_path / "run", AdaptSettings(token="corpus"))
