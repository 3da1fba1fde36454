import csv
from dataclasses import replace

import pytest
from petl_methods.errors import InputError
from sonar_cls import SplitSettings
from sonar_cls.data.corpora.manifest import Entry, Manifest
from sonar_cls.data.splits.splitting import make_split, save_split

PARTS = ("train", "validation", "test") * 2
CORPUS = Manifest(
    "folders",
    "/data",
    tuple(
        Entry(f"/data/{c}/{c}{n}/x.wav", f"{c}/{c}{n}/x.wav", c, f"r{c}{n}", f"V {c}{n}")
        for c in "ab"
        for n in range(3)
    ),
)


def split_from(tmp_path, text, manifest=CORPUS):
    (tmp_path / "mine.csv").write_text(text)
    return make_split(manifest, SplitSettings(file=str(tmp_path / "mine.csv")))


def table(header, row):
    rows = (row.format(c=c, n=n, part=PARTS[n]) for c in "ba" for n in range(3))
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("name,split", "{c}/{c}{n}/x.wav,{part}"),
        ("Split;File", " {part} ;C:\\copy\\{c}\\{c}{n}\\X.WAV"),
        ("path,split", "{c}{n}/x.flac,{part}"),
        ("class,folder,file_stem,split", "{c},{c}{n},x,{part}"),
        ("recording,split", "r{c}{n},{part}"),
        ("vessel,split", "v  {c}{n},{part}"),
    ],
)
def test_rows_can_name_files_recordings_or_vessels(tmp_path, header, row):
    split = split_from(tmp_path, table(header, row))
    assert (split.parts, split.kind, split.notes) == (PARTS, "file", ())
    assert split.description == "Split as in mine.csv: 2 / 2 / 2 recordings in train / validation / test."


def test_unlisted_files_unmatched_rows_and_untested_classes_are_named(tmp_path):
    split = split_from(tmp_path, table("recording,split", "r{c}{n},{part}").replace("rb2", "gone"))
    assert split.parts == (*PARTS[:5], None)
    assert split.notes == (
        "No audio matches 1 row of mine.csv: gone.",
        "The test part has no audio of b.",
        "Left out 1 file with no part in the split: b/b2/x.wav.",
    )


def test_a_saved_split_keeps_stretches_left_out_rows_and_formula_like_names(tmp_path):
    entries = [
        Entry(f"/data/={c}.wav", f"={c}.wav", f"@{c}", c, None, n * 0.1, end, part)
        for c in "ab"
        for n, (end, part) in enumerate([(0.1, "train"), (1e4 / 3, "test"), (0.3, None), (None, "validation")])
    ]
    manifest = Manifest("csv", "/data", (*entries, replace(entries[0], split="test")))
    split = make_split(manifest, SplitSettings())
    save_split(path := tmp_path / "split.csv", manifest, split)
    with path.open(newline="") as file:
        assert [row[:8] for row in csv.reader(file)][:2] == [
            ["name", "label", "recording", "vessel", "start", "end", "split", "format_version"],
            ["'=a.wav", "'@a", "a", "", "0.0", "0.1", "train", "1"],
        ]
    again = make_split(manifest, SplitSettings(file=str(path)))
    assert (again.parts, again.fingerprint) == (split.parts, split.fingerprint)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,split\na,train", "no header with the column split, and path"),
        ("name,split\nother.wav,train", "names other.wav, where the corpus has a/a0/x.wav"),
        ("name,split\nx.wav,train", "line 2: x.wav could be any of a/a0/x.wav"),
        ("recording,split\nra9,train\nra0,test", "nothing is in train. No audio matches 1 row of mine.csv: ra9"),
        ("name,split\n,train", "line 2: .* is empty"),
        ("recording,split\nra0,train\nra0,test", "lines 2 and 3: a/a0/x.wav is given two splits"),
        ("recording,split\nra0,2", "line 2: the split is '2'"),
        ("name,split,format_version\na/a0/x.wav,train,2", "format version is 2, and this sonar-cls reads 1"),
    ],
)
def test_a_bad_split_file_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        split_from(tmp_path, text)
