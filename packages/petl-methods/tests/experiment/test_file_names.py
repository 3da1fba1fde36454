import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.experiment.files import FileFinder, FileNames

KNOWN = ["tug/1.wav", "ferry/1.wav", "ferry/Día 2.wav", "dog.wav", "Dog.wav", "take.1", "x/ferry/3.wav", "3.wav"]


def matches(known, typed, **options):
    pairs = ((name, name) for name in known)
    return FileNames(pairs, lambda name: name.endswith((".wav", ".flac")), **options).matches(typed)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("C:\\data\\tug\\1.wav", ["tug/1.wav"]),
        ("./tug/1.FLAC", ["tug/1.wav"]),
        ("tug/1.wav.wav", ["tug/1.wav"]),
        (unicodedata.normalize("NFD", " DÍA  2 "), ["ferry/Día 2.wav"]),
        ("audio/Dog", ["Dog.wav"]),
        ("Ferry/3.wav", ["x/ferry/3.wav"]),
        ("1.wav", ["tug/1.wav", "ferry/1.wav"]),
        ("DOG.wav", ["dog.wav", "Dog.wav"]),
        ("cargo/1.wav", []),
        ("take.2", []),
        ("", []),
    ],
)
def test_a_name_means_the_closest_known_one_or_all_that_are_equally_close(typed, meant):
    assert matches(KNOWN, typed) == meant


def test_aliases_of_one_thing_are_not_ambiguous_and_a_corpus_may_add_a_rule():
    assert FileNames([("a/clip", 7), ("b/clip", 7)]).matches("clip") == [7]
    assert matches(["tug/007.wav"], "tug/7", key=lambda name: name.replace("/00", "/")) == ["tug/007.wav"]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("abé1", min_size=1, max_size=4), min_size=1))
def test_a_name_respelt_by_another_system_still_means_its_own_file(stems):
    known = [f"site/{stem}.wav" for stem in stems]
    for name in known:
        assert matches(known, unicodedata.normalize("NFD", f"D:/{name} ".upper().replace("/", "\\"))) == [name]


def test_a_path_on_disk_is_found_whatever_its_case_and_slashes(tmp_path):
    (tmp_path / "Tug").mkdir()
    (tmp_path / "Tug" / "Día.wav").touch()
    found, exists = FileFinder().find(tmp_path, " tug\\DÍA.WAV")
    assert exists
    assert (tmp_path / "Tug" / "Día.wav").samefile(found)
    assert FileFinder().find(tmp_path, "tug/other.wav") == (str(tmp_path / "tug" / "other.wav"), False)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize(
    ("name", "typed"),
    [("day/a\\b.wav", "day/a\\b.wav"), ("caf\udce9/a.wav", r"caf\xe9/a.wav"), ("caf\udce9/a.wav", r"caf\udce9/a.wav")],
    ids=["backslash", "byte", "surrogate"],
)
def test_a_backslash_or_a_latin_1_byte_in_a_name_is_found_as_our_tables_spell_it(tmp_path, name, typed):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).touch()
    assert FileFinder().find(tmp_path, typed) == (str(tmp_path / name), True)
    assert matches([name, "other/a.wav"], typed) == [name]
