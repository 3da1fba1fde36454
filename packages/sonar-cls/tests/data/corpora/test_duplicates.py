import numpy as np
import soundfile
from corpus_layouts import write_sound
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.corpora.clips import surroundings
from sonar_cls.data.corpora.duplicates import content_digest, identical_files
from sonar_cls.data.corpora.manifest import Entry


def noise(frames):
    return np.random.default_rng(0).integers(-9000, 9000, frames, np.int16)


def test_a_digest_survives_another_name_format_and_tags_but_not_another_sample(tmp_path):
    samples = noise(9000)
    copies = [write_sound(tmp_path / name, samples=samples) for name in ("a.wav", "b/c.flac", "d.aiff")]
    copies.append(write_sound(tmp_path / "float.wav", samples=samples / 2**15, subtype="FLOAT"))
    with soundfile.SoundFile(tmp_path / "tagged.wav", "w", 8000, 1) as file:
        file.title = "An orca"
        file.write(samples)
    assert {content_digest(path) for path in [*copies, tmp_path / "tagged.wav"]} == {
        before := content_digest(copies[0])
    }
    samples[4321] += 1
    assert content_digest(write_sound(tmp_path / "e.wav", samples=samples)) not in (before, None)
    assert content_digest(tmp_path / "absent.wav") is None


def test_long_files_are_identical_only_if_every_sample_is(tmp_path):
    samples = noise(2**22 + 1)
    for name in ("a/1.wav", "a/2.flac"):
        write_sound(tmp_path / name, samples=samples)
    samples[100_000] += 1  # Between two of the stretches that the short digest reads.
    write_sound(tmp_path / "a/3.wav", samples=samples)
    assert identical_files(read_corpus(tmp_path)) == [[0, 1]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.sampled_from("abc")), unique_by=lambda row: row[0], max_size=8))
def test_a_stretch_may_reach_as_far_as_the_nearest_of_another_class(rows):
    bounds = surroundings([Entry("/x.wav", "x.wav", label, "x", None, 2 * at, 2 * at + 1) for at, label in rows])
    for index, (at, label) in enumerate(rows):
        others = [2 * other for other, its in rows if its != label]
        low = max((start + 1 for start in others if start < 2 * at), default=0)
        high = min((start for start in others if start > 2 * at), default=np.inf)
        assert bounds.get(index, (0, np.inf)) == (low, high)
