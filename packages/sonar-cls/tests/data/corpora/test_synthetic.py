import numpy as np
import pytest
import soundfile
from petl_methods.errors import InputError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sonar_cls.data.corpora import read_corpus, synthetic
from sonar_cls.data.corpora.synthetic import simulate_vessels


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return read_corpus(simulate_vessels(tmp_path_factory.mktemp("vessels")))


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(synthetic, "VESSELS_PER_CLASS", 1)
    monkeypatch.setattr(synthetic, "SECONDS", 1)


def test_it_is_read_as_synthetic_with_32_vessels_that_each_pass_twice(simulated):
    assert simulated.synthetic
    assert "synthetic" in simulated.notes[0]
    assert (len(simulated.classes), len({entry.vessel for entry in simulated.entries})) == (4, 32)
    assert len({entry.recording for entry in simulated.entries}) == 64
    assert {soundfile.info(entry.path).frames for entry in simulated.entries} == {160_000}


def test_unheard_vessels_are_classified_well_above_chance_but_not_perfectly(simulated):
    edges = np.geomspace(30, 7900, 24).astype(int) * 10
    spectra = [np.abs(np.fft.rfft(soundfile.read(entry.path)[0])) ** 2 for entry in simulated.entries]
    bands = [np.log(np.add.reduceat(spectrum, edges) / spectrum.sum()) for spectrum in spectra]
    labels, vessels = zip(*((entry.label, entry.vessel) for entry in simulated.entries), strict=True)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert 0.55 < cross_val_score(model, bands, labels, groups=vessels, cv=GroupKFold(8)).mean() < 0.97


@pytest.mark.usefixtures("small")
def test_the_seed_decides_the_audio_and_a_second_call_writes_nothing(tmp_path):
    first, same, other = (
        simulate_vessels(tmp_path / name, seed=seed) / "tug" / "tug-1" / "pass-1.wav"
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first.read_bytes() == same.read_bytes() != other.read_bytes()
    written = first.stat().st_mtime_ns
    simulate_vessels(tmp_path / "a", seed=1)
    assert first.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="other than the vessels of seed 2"):
        simulate_vessels(tmp_path / "a", seed=2)


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(InputError, match="Give a new folder"):
        simulate_vessels(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_an_interrupted_simulation_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(soundfile, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate_vessels(tmp_path / "vessels")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(("marker", "message"), [('{"format_version": 2, "seed": 0}', "newer"), ("[", "damaged")])
def test_a_newer_or_damaged_marker_is_refused(tmp_path, marker, message):
    (simulate_vessels(tmp_path / "vessels") / "simulated-vessels.json").write_text(marker)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / "vessels")
