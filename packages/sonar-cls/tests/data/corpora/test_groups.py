import pytest
from conftest import write_tone
from corpus_layouts import by_name, write_sounds
from sonar_cls import InputError, SplitSettings, audit
from sonar_cls.data.corpora import read_corpus
from sonar_cls.data.splits.splitting import make_split


@pytest.fixture
def table(tmp_path):
    def table(**columns):
        """Twelve files of alternating classes; each column is a list, or a function of the row's number."""
        write_sounds(tmp_path, *(f"{n}.wav" for n in range(12)))
        cells = [list(map(column, range(12))) if callable(column) else column for column in columns.values()]
        rows = [";".join(map(str, [f"{n}.wav", "ab"[n % 2], *row])) for n, row in enumerate(zip(*cells, strict=True))]
        (tmp_path / "data.csv").write_text("\n".join([";".join(["path", "label", *columns]), *rows]))
        return tmp_path / "data.csv"

    return table


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        (r"T\d", ["T1", "T1", None]),
        (r"(?i)t\d", ["T1", "T1", "T2"]),
        (r"_(\d)(\d)", ["0", "1", "0"]),
        (r"_(\d+)$", ["01", "12", "01"]),
        (r"(.+)_\d+\.wav", ["T1", "T1", "T2"]),
    ],
)
def test_the_group_is_the_first_capture_or_the_match_in_the_files_own_name(tmp_path, pattern, groups):
    write_sounds(tmp_path, "T9/T1_01.wav", "T9/T1_12.wav", "b/t2_01.wav")
    found = by_name(read_corpus(tmp_path, group_by=pattern), "vessel").values()
    assert [group and group.upper() for group in found] == groups


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "("}, "not a regular expression"),
        ({"group_by": "tape"}, r"matches no file's name \(0.wav"),
        ({"group_by": ""}, "matches no file's name"),
        ({"group_column": "reef"}, "are path, label, site"),
        ({"group_by": ".", "group_column": "site"}, "Give one"),
    ],
)
def test_a_grouping_that_cannot_work_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        read_corpus(table(site=str), **options)


@pytest.mark.parametrize("word", ["group", "site", "tape", "animal", "day"])
def test_a_group_column_is_split_by_and_called_by_its_own_word(table, word):
    data = table(**{word.title(): lambda n: n // 4})
    assert f"4 / 4 / 4 recordings of 1 / 1 / 1 known {word}s" in audit(data).split.description
    leaking = audit(data, split=SplitSettings(by="recording"))
    assert {leak.kind for leak in leaking.leaks} == {word}
    assert "vessel" not in leaking.as_text().replace(leaking.root, "")


def test_the_user_picks_among_several_group_columns(table):
    data = table(site=lambda n: n // 4, day=lambda n: n // 2, Bird_ID=str)
    with pytest.raises(InputError, match=r"site, day could say.*group_column"):
        make_split(read_corpus(data), SplitSettings())
    assert make_split(read_corpus(data), SplitSettings(by="recording")).kind == "recording"
    for column, kind, groups in (("Day", "day", 6), ("bird id", "bird", 12)):
        split = make_split(read_corpus(data, group_column=column), SplitSettings())
        assert (split.kind, len(set(split.groups))) == (kind, groups)


def test_a_vessel_column_is_read_as_if_no_other_group_column_were_there(table):
    alone = read_corpus(table(vessel=lambda n: n // 2)).entries
    assert read_corpus(table(site=lambda n: n // 4, day=str, vessel=lambda n: n // 2)).entries == alone


def test_a_table_with_one_site_is_split_by_recording_and_says_so(table):
    without = make_split(read_corpus(table(remark=str)), SplitSettings())
    split = make_split(read_corpus(data := table(site=lambda n: "reef")), SplitSettings())
    assert (split.fingerprint, "One site can be on both sides" in split.notes[0]) == (without.fingerprint, True)
    with pytest.raises(InputError, match='class "a" has 1 site'):
        make_split(read_corpus(data, group_column="site"), SplitSettings())


@pytest.mark.parametrize("folds", [None, 2])
def test_of_two_sites_one_is_tested_whole_and_the_other_is_trained_on(table, folds):
    split = make_split(read_corpus(table(site=lambda n: "reef" if n < 6 else "bay")), SplitSettings(folds=folds))
    assert sorted({*zip(split.parts, split.groups, strict=True)}) in (
        [("test", "bay"), ("train", "reef")],
        [("test", "reef"), ("train", "bay")],
    )


def test_a_class_that_only_one_site_has_is_refused(table):
    with pytest.raises(InputError, match='class "a" has 1 site, too few to fill train and test'):
        make_split(read_corpus(table(site=lambda n: n if n % 2 else "reef")), SplitSettings())


@pytest.mark.parametrize(
    "spelling", ["235012345.0", "235012345,00", "2.35012345E+08", "235,012,345", "235 012 345", "0235012345"]
)
def test_an_mmsi_is_one_vessel_however_it_was_saved(table, spelling):
    data = table(mmsi=[235012345, 1, spelling, *range(2, 11)], split=lambda n: ("train", "test", "val")[n // 2 % 3])
    asked = audit(data, split=SplitSettings(by="corpus"))
    assert [tuple(leak.members.values()) for leak in asked.leaks] == [(("0.wav",), ("2.wav",))]


def test_ids_that_only_look_like_one_number_stay_apart(table):
    assert len({e.vessel for e in read_corpus(table(tape=["1.1", "1.10", "01", "1", "10", "1e1"] * 2)).entries}) == 6


def test_an_id_that_a_spreadsheet_has_rounded_is_refused(table):
    with pytest.raises(InputError, match=r"line 3: a spreadsheet has rounded the mmsi to 2.35E\+08"):
        read_corpus(table(mmsi=[1, "2.35E+08"] * 6))


def test_a_split_file_may_name_the_groups_by_their_own_word(table, tmp_path):
    (tmp_path / "split.csv").write_text("site,split\n0.0,test\n1,train\n2,val\n")
    manifest = read_corpus(table(site=lambda n: n // 4))
    parts = make_split(manifest, SplitSettings(file=str(tmp_path / "split.csv"))).parts
    found = {(entry.vessel, part) for entry, part in zip(manifest.entries, parts, strict=True)}
    assert found == {("0", "test"), ("1", "train"), ("2", "validation")}


def test_a_split_column_that_parts_a_vessel_is_used_only_when_asked_for(tmp_path):
    rows = ["file,label,vessel,split"]
    for index in range(24):
        write_tone(tmp_path / f"{index}.wav", 300, 0.1, seed=index)
        rows.append(f"{index}.wav,{'ab'[index // 12]},ship {index // 2},{'test' if index % 4 == 0 else 'train'}")
    (data := tmp_path / "clips.csv").write_text("\n".join(rows))
    assert len(audit(data, split=SplitSettings(by="corpus")).leaks) >= 6
    mended = audit(data)
    assert (mended.leaks, mended.split.kind) == ((), "vessel")
    assert "its test part shares 6 vessels with the rest" in str(mended)
