import pytest
from corpus_layouts import SCENARIOS, VTUAD_CLASSES, write_vtuad
from petl_methods.errors import InputError
from sonar_cls import SplitSettings
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.leakage import find_leaks
from sonar_cls.data.splits.splitting import is_paper_split, make_split, save_split

OWN = SplitSettings(by="corpus")


def test_the_three_scenarios_merge_and_their_own_split_is_the_papers_and_leaks(tmp_path):
    manifest = read_corpus(write_vtuad(tmp_path))
    assert (len(manifest.entries), list(manifest.classes)) == (180, VTUAD_CLASSES)
    assert (manifest.sample_rate, manifest.segment_seconds) == (32000, 1.0)
    split = make_split(manifest, OWN)
    assert is_paper_split(manifest, split)
    assert "by clip" in split.description
    leaked = {leak.name for leak in find_leaks(manifest, split) if leak.kind == "vessel"}
    assert leaked == {str(316000000 + index) for index in range(4, 20)}


def test_a_saved_split_fits_a_copy_with_doubled_scenario_folders(tmp_path):
    manifest = read_corpus(write_vtuad(tmp_path / "plain"))
    split = make_split(manifest, SplitSettings())
    save_split(tmp_path / "split.csv", manifest, split)
    doubled = read_corpus(write_vtuad(tmp_path / "doubled", doubled=True))
    assert make_split(doubled, SplitSettings(file=str(tmp_path / "split.csv"))).parts == split.parts


def test_one_scenario_is_read_but_is_not_the_papers_corpus(tmp_path):
    manifest = read_corpus(write_vtuad(tmp_path, SCENARIOS[:1]) / SCENARIOS[0])
    assert f"this copy lacks {SCENARIOS[1]}, {SCENARIOS[2]}." in " ".join(manifest.notes)
    assert not is_paper_split(manifest, make_split(manifest, OWN))


def test_background_is_grouped_by_source_recording_or_the_lack_of_one_is_said(tmp_path):
    for sources, groups in ((True, 4), (False, 12)):
        manifest = read_corpus(write_vtuad(tmp_path / str(sources), SCENARIOS[:1], sources=sources))
        background = [entry for entry in manifest.entries if entry.label == "background"]
        assert {entry.vessel for entry in background} == {None}
        assert len({entry.recording for entry in background}) == groups
        assert ("neighbouring clips can cross any split" in " ".join(manifest.notes)) != sources


def test_missing_or_rounded_metadata_is_named(tmp_path):
    metadata = write_vtuad(tmp_path, SCENARIOS[:1]) / SCENARIOS[0] / "test" / "metadata_test.csv"
    metadata.write_text("label;file_index;MMSI\ncargo;4;3,16E+08\n")
    with pytest.raises(InputError, match="line 2: a spreadsheet has rounded the MMSI"):
        read_corpus(tmp_path)
    metadata.unlink()
    assert "No metadata*.csv gives the vessel of 20 clips" in " ".join(read_corpus(tmp_path).notes)
