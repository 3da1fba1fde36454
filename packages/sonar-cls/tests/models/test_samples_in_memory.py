import numpy as np
import pytest
import soundfile
import torch
from audiofeat import AudioError
from sonar_cls import Classifier, Detector, InputError

FORMS = {
    "array": lambda samples: samples,
    "pcm": lambda samples: (samples * 2**15).astype(np.int16),
    "stereo tensor": lambda samples: torch.from_numpy(np.stack([samples, samples])).requires_grad_(),
}


@pytest.fixture(scope="module")
def classifier(run):
    return Classifier(run)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_samples_give_what_their_file_gives(classifier, detector_run, tones, calls, form):
    samples, rate = soundfile.read(path := tones / "low" / "0.wav")
    of_file, timeline = classifier.predict(path), classifier.predict(form(samples), sample_rate=rate)
    np.testing.assert_allclose(timeline.probabilities, of_file.probabilities, atol=1e-4)
    assert (timeline.starts.tolist(), timeline.ends.tolist()) == ([0, 1, 2], [1, 2, 3])
    samples, rate = soundfile.read(path := min(calls.glob("*.wav")))
    detector = Detector(detector_run)
    found = [detector.detect(path), detector.detect(form(samples), sample_rate=rate)]
    np.testing.assert_allclose(*([(each.start, each.score) for each in events] for events in found), atol=1e-3)


def test_samples_shorter_than_a_segment_are_filled(classifier):
    assert classifier.predict(np.sin(np.arange(2000)), sample_rate=8000).ends.tolist() == [0.25]


def test_embeddings_are_what_the_head_reads_and_come_with_their_times(classifier, detector_run, tones, calls):
    embedded = classifier.embed(path := tones / "low" / "0.wav", hop_seconds=0.5)
    logits = classifier._model.network.head(torch.tensor(embedded.vectors)).detach()
    np.testing.assert_allclose(logits.softmax(1), classifier.predict(path, hop_seconds=0.5).probabilities, atol=1e-6)
    assert embedded.starts.tolist() == [0, 0.5, 1, 1.5, 2]
    detector, (samples, rate) = Detector(detector_run), soundfile.read(min(calls.glob("*.wav")))
    embedded = detector.embed(samples, sample_rate=rate)
    assert (len(embedded.starts), embedded.starts[7], embedded.ends[-1]) == (375, pytest.approx(7 * 0.16), 60)
    np.testing.assert_allclose(embedded.vectors, detector.embed(min(calls.glob("*.wav"))).vectors, atol=1)


def test_pandas_makes_a_row_of_each_segment(classifier, tones):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(classifier.predict(path := tones / "low" / "0.wav"))
    assert " ".join(frame) == "path start end predicted p_high p_low p_middle best_guess unfamiliarity"
    assert frame.predicted.tolist() == ["low"] * 3
    assert pandas.DataFrame(classifier.embed(path)).end.tolist() == [1, 2, 3]


def test_a_rate_is_needed_for_samples_and_refused_for_a_file(classifier, tones):
    with pytest.raises(AudioError, match="needs its sample_rate"):
        classifier.predict(np.ones(100))
    with pytest.raises(InputError, match="A file states its own"):
        classifier.predict(tones / "low" / "0.wav", sample_rate=16000)
