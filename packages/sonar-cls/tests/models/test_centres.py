"""The detector's parts that need no training: blocks, ranks, the decoder and its measurements."""

from dataclasses import replace

import audiofeat
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import InputError, TrainSettings
from sonar_cls.models.centres import decoder, narrowing
from sonar_cls.models.centres.blocks import BANDS, Layout, blocks_of
from sonar_cls.models.centres.decoder import TERMS, Rule, decoded
from sonar_cls.models.centres.head import CentreHead
from sonar_cls.models.centres.ranks import ranked
from sonar_cls.models.centres.tokeniser import Tokeniser
from sonar_cls.models.sounds import Sound

QUICK = settings(derandomize=True, deadline=None, max_examples=40, database=None)
RULE = Rule(12, 2, (4, 40), None, (0, 0, 0, 0), (12, 0, -6))


@QUICK
@given(total=st.integers(1, 3000), piece=st.integers(1, 900))
def test_each_token_is_of_its_own_samples_however_they_arrive(total, piece):
    layout, samples = Layout(chunk=100, step=10, kept=8, chunks=5), np.arange(1, total + 1, dtype=np.float32)
    sound = Sound.of(samples, audiofeat.FeatureSettings("kaldi"), 16000)
    sound.samples = lambda: (samples[first : first + piece] for first in range(0, total, piece))
    blocks = list(blocks_of(sound, layout))
    own = [
        each.samples[layout.margin + each.new.start * layout.stride :][: len(each.is_live) * layout.step]
        for each in blocks
    ]
    assert {len(each.samples) for each in blocks} == {layout.block}
    assert sum(len(each.is_live) for each in blocks) == -(-total // layout.step)
    np.testing.assert_array_equal(np.concatenate(own)[:total], samples)


def test_ranks_give_every_band_one_distribution_and_leave_an_empty_band_flat():
    noise = torch.randn(24, 1, 100, generator=torch.Generator().manual_seed(0))
    scores = ranked(torch.cat([noise, 0.1 * noise + 5, (noise / 2).exp(), 0 * noise + 1e-7 * noise], dim=1))
    assert [scores[:, 0].mean().item(), scores[:, 0].std().item()] == pytest.approx([0, 0.2], abs=0.01)
    torch.testing.assert_close(scores[:, 1], scores[:, 0], atol=1e-3, rtol=0)
    assert (scores[:, 2] - scores[:, 0]).abs().max() < 0.02
    assert scores[:, 3].abs().max() < 1e-3


def test_the_narrowing_is_the_same_whatever_the_rounding(whisper):
    tokeniser = Tokeniser([audiofeat.load_backbone(whisper)], 1, TrainSettings(level="ignore"))
    first = narrowing._narrowing(tokeniser)["directions"]
    for weight in tokeniser.backbone.parameters():
        weight.data *= 1 + 1e-6 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    assert (narrowing._narrowing(tokeniser)["directions"] - first).norm() < 0.01 * first.norm()


def rows_with(events, count, rule=RULE):
    """Terms by which the two pools nearest to a moment say just what a perfect head would."""
    terms, at = np.zeros((count, TERMS), np.float32), np.arange(count) + 0.5
    for start, end in events:
        near = np.abs(at - (start + end) / 2) < (end - start) / 2
        for pool in (2, 3):
            terms[:, 3 * pool] += np.exp(-0.5 * ((at - (start + end) / 2) / ((end - start) / 4)) ** 2) / 2
            terms[near, 3 * pool + 1], terms[near, 3 * pool + 2] = 0.5, np.log((end - start) / rule.length) / 2
    return terms, np.full((count, BANDS), 100, np.uint8)


def spans_in(found):
    return np.c_[found["start"], found["end"]][found["score"] > 0.5]


def test_calls_that_nearly_touch_are_found_one_by_one_with_their_own_lengths():
    events = [(10, 22), (24, 36), (38, 62), (64, 72)]
    np.testing.assert_allclose(spans_in(decoded([rows_with(events, 100)], [RULE], 1, 1)), events, atol=1.1)


def test_by_runs_a_sound_far_longer_than_usual_is_one_event():
    rule, events = replace(RULE, lengths=(4, 900), by_runs=True), [(20, 32), (100, 700)]
    np.testing.assert_allclose(spans_in(decoded([rows_with(events, 800)], [rule], 1, 1)), events, atol=1.1)


@QUICK
@given(seed=st.integers(0, 999), piece=st.integers(50, 3000), by_runs=st.booleans())
def test_events_do_not_depend_on_sections_and_lie_in_the_audio(seed, piece, by_runs):
    random, rules = np.random.default_rng(seed), [replace(RULE, by_runs=by_runs), replace(RULE, length=30, step=5)]
    terms = random.normal(0.05, 0.3, (7000, 2 * TERMS)).astype(np.float32)
    spectra = random.integers(90, 130, (7000, BANDS), np.uint8)
    spectra[3000:3200] = 0
    whole = decoded([(terms, spectra)], rules, 1, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder, "_SECTION", 1)
        parts = decoded(((terms[i : i + piece], spectra[i : i + piece]) for i in range(0, 7000, piece)), rules, 1, 1)
    for name in ("start", "end", "score", "low", "level"):
        np.testing.assert_allclose(parts[name], whole[name], atol=1e-4)
    assert ((whole["start"] >= 0) & (whole["start"] < whole["end"]) & (whole["end"] <= 7000)).all()
    assert not ((whole["start"] > 3000) & (whole["end"] < 3200)).any()


@pytest.mark.parametrize("gain", [1e-3, 1])
def test_an_events_band_and_level_are_measured_against_its_background(gain):
    random, rate = np.random.default_rng(0), 16000
    tokeniser = Tokeniser([audiofeat.load_backbone("none")], 1, TrainSettings(level="ignore"))
    noise, call = random.normal(0, 0.01, (2, tokeniser.layout.block))
    hertz = np.fft.rfftfreq(len(call), 1 / rate)
    call = np.fft.irfft(np.fft.rfft(call) * ((hertz > 2000) & (hertz < 4000)))
    first = tokeniser.layout.margin + 500 * 320
    noise[first : first + 24 * 320] += 99**0.5 * call[: 24 * 320]  # With the noise, 20 dB over it.
    spectra = tokeniser(torch.from_numpy(gain * noise).float())[1].numpy().astype(np.uint8)
    found = decoded([(rows_with([(500, 524)], len(spectra))[0], spectra)], [RULE], 320, rate)
    (event,) = found[found["score"] > 0.5]
    assert [event["low"], event["high"]] == pytest.approx([2000, 4000], rel=0.09)
    assert event["level"] == pytest.approx(20, abs=1)


def test_a_damaged_or_newer_head_gets_one_clear_line(detector_run, tmp_path, monkeypatch):
    content = (detector_run / "head.safetensors").read_bytes()
    (path := tmp_path / "head.safetensors").write_bytes(content[:200])
    with pytest.raises(InputError, match="is damaged"):
        CentreHead.load(path)
    monkeypatch.setattr("sonar_cls.models.centres.head.FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer version"):
        CentreHead.load(detector_run / "head.safetensors")
