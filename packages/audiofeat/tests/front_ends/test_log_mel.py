import librosa
import numpy as np
import pytest
import torch
from audiofeat import Clip, FeatureSettings, LogMel, cached_features
from hypothesis import given
from hypothesis import strategies as st
from transformers import ASTFeatureExtractor

FRONT_ENDS = ["paper", "kaldi"]
NOISE = (0.1 * np.random.default_rng(0).standard_normal((2, 32000))).astype(np.float32)


@pytest.mark.parametrize(
    ("rate", "bands", "chosen", "top"),
    [(16000, 128, None, 8000), (32000, 128, None, 8000), (8000, 64, None, 4000), (96000, 128, 48000, 48000)],
)
def test_paper_front_end_matches_librosa(rate, bands, chosen, top):
    power = librosa.feature.melspectrogram(
        y=NOISE, sr=rate, n_fft=2048, hop_length=512, pad_mode="reflect", n_mels=bands, fmin=1, fmax=top
    )
    actual = LogMel(FeatureSettings(sample_rate=rate, bands=bands, max_frequency=chosen))(torch.from_numpy(NOISE))
    np.testing.assert_allclose(actual, 10 * np.log10(np.maximum(power, 1e-10)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("bands", [128, 64])
def test_kaldi_front_end_matches_ast_feature_extractor(bands):
    extractor = ASTFeatureExtractor(num_mel_bins=bands, max_length=198, do_normalize=False)
    expected = np.stack(extractor(list(NOISE + 0.03), sampling_rate=16000).input_values).swapaxes(1, 2)
    actual = LogMel(FeatureSettings("kaldi", bands=bands))(torch.from_numpy(NOISE + 0.03))
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@given(st.sampled_from(FRONT_ENDS), st.integers(4000, 96000), st.floats(0.52, 1.5))
def test_settings_know_the_number_of_frames(front_end, rate, seconds):
    settings = FeatureSettings(front_end, rate, seconds, bands=8)
    assert LogMel(settings)(torch.zeros(1, settings.segment_samples)).shape == (1, 8, settings.frames)


@pytest.mark.parametrize(("front_end", "floor"), [("paper", -100), ("kaldi", -23 * np.log(2))])
def test_digital_silence_is_the_floor_and_not_nan(front_end, floor):
    np.testing.assert_allclose(LogMel(FeatureSettings(front_end))(torch.zeros(1, 16000)), floor, rtol=1e-6)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_autocast_does_not_change_the_features(front_end):
    log_mel, waveforms = LogMel(FeatureSettings(front_end)), torch.from_numpy(NOISE)
    with torch.autocast("cpu", torch.bfloat16):
        inside = log_mel(waveforms)
    assert torch.equal(inside, log_mel(waveforms))


def test_one_tone_peaks_in_the_same_band_whatever_rate_it_was_saved_at(record):
    centre = librosa.mel_frequencies(130, fmin=1, fmax=8000)[1 + 60]
    clips = [
        Clip(record(f"{rate}.wav", 0.5 * np.sin(2 * np.pi * centre * np.arange(rate) / rate), rate))
        for rate in (16000, 32000, 52734)
    ]
    assert cached_features(clips, FeatureSettings(segment_seconds=1))[:].mean(2).argmax(1).tolist() == [60, 60, 60]


def test_a_tone_peaks_in_the_band_of_its_frequency():
    log_mel = LogMel(FeatureSettings())
    peak = log_mel(torch.sin(2 * torch.pi * 3000 * torch.arange(16000) / 16000)[None])[0].mean(1).argmax()
    assert log_mel.band_frequencies[peak] == pytest.approx(3000, rel=0.02)
