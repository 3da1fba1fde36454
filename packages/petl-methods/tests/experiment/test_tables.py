import csv
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.errors import InputError
from petl_methods.experiment.files import table_encoding
from petl_methods.experiment.files.tables import MAX_BYTES, read_table, write_table
from petl_methods.experiment.reports import ReportTable

SHARED = Path(__file__).resolve().parents[4].parent / "shared" / "data"
ROWS = [{"file_name": "Miño.wav", "label": "NA"}, {"file_name": " b.wav", "label": "01"}]


def read(tmp_path, content, required=("file_name", "label"), **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, required, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encoding_separator_and_line_ending_do_not_change_the_rows(tmp_path, encoding, separator, newline):
    text = "file_name,label\nMiño.wav,NA\n b.wav,01\n".replace(",", separator).replace("\n", newline)
    assert read(tmp_path, text.encode(encoding)).rows == ROWS


@pytest.mark.parametrize("name", ["é", "Á", "ÉÈÊ", "Müller\u2019s", "€5", "Ærø_ß", "a" * 5000 + "ñ"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accented_name_in_a_tiny_file_survives(tmp_path, name, encoding):
    assert read(tmp_path, f"a\n{name}".encode(encoding), ["a"]).rows == [{"a": name}]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("sep=;\nfile_name;label\nMiño.wav;NA\n b.wav;01\n", [3, 4]),
        ("Survey, 2021; all sites\n\n File Name ,LABEL\n,\nMiño.wav,NA\n  \n b.wav,01\n,\n", [5, 7]),
        (",File-Name,label,\n0,Miño.wav,NA,\n1, b.wav,01", [2, 3]),
        ('"file_name","label"\n"Miño.wav","NA",,\n" b.wav","01"\n', [2, 3]),
        ("file_name,label\nMiño.wav,NA\n\ufeffFile Name,Label\n b.wav,01\n", [2, 4]),
        (",,file_name,,label\nx,1,Miño.wav,,NA\n,,file_name,,label\ny,2, b.wav, ,01\n", [2, 4]),
    ],
)
def test_titles_blank_rows_repeated_headers_an_index_and_empty_columns_are_left_out(tmp_path, text, lines):
    table = read(tmp_path, text)
    assert (table.columns, table.rows, table.lines) == (("file_name", "label"), ROWS, lines)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("Windows-1251", "Паром"), ("shift_jis", "タンカー"), ("gbk", "拖船"), ("mac-roman", "Miño"), ("latin1", "Miño")],
)
def test_a_stated_encoding_is_used_for_all_that_is_not_unicode(tmp_path, caplog, encoding, name):
    with table_encoding(encoding):
        for saved_as in (encoding, "utf-8", "utf-8-sig", "utf-16"):
            assert read(tmp_path, f"a\n{name}".encode(saved_as), ["a"]).rows == [{"a": name}]
    assert not caplog.messages


def test_an_assumed_encoding_is_named_with_a_sample_and_a_wrong_one_is_refused(tmp_path, caplog):
    content = "a\ntug\nMiño 2".encode("cp1252")
    read(tmp_path, content, ["a"])
    assert "read as Windows-1252, which gives 'Miño 2'" in caplog.text
    with table_encoding("ascii"), pytest.raises(InputError, match="not a text file in Unicode or ascii"):
        read(tmp_path, content, ["a"])
    with pytest.raises(InputError, match='no encoding "base64"'), table_encoding("base64"):
        pass


def test_a_quoted_newline_stays_in_its_cell_and_later_lines_keep_their_numbers(tmp_path):
    table = read(tmp_path, 'file_name,label\na,"one\r\ntwo"\nb,c\n')
    assert [row["label"] for row in table.rows] == ["one\r\ntwo", "c"]
    assert table.lines == [2, 4]


def test_a_title_that_spells_the_only_required_column_is_not_the_header(tmp_path):
    table = read(tmp_path, "Caption\nid;caption\n1;a dog, barking\n", lambda names: "caption" in names)
    assert table.rows == [{"id": "1", "caption": "a dog, barking"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("file,class\na,b\n", "no header with the columns file_name, label: line 1 reads 'file, class'"),
        ("file_name,label,Label\n", 'line 1: the column "label" is repeated'),
        ("file_name,label\na,b\nc,d,e\n", "line 3: 3 cell"),
        ("file_name,label,\na,b,\nc,A dog barks, then a car\n", "line 3: 'then a car' is under a column that has no"),
        ("file_name,,label\na,b,c\n", "line 2: 'b' is under a column that has no name"),
        ("file_name,label\na\n", "line 2: 1 cell"),
        ('file_name,label\na,"b\nc,d\n', "line 2: .*Close the quote"),
        (b"PK\x03\x04\x14\x00\x06\x00", "not a text file"),
        ("file_name,label\n" + "a,b\n" * 4, "more than 3 rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, max_rows=3)


def test_a_missing_or_huge_file_is_refused(tmp_path):
    path = tmp_path / "table.csv"
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path, ["a"])
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        read_table(path, ["a"])


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, ["=a", "b", "c"], [["=1+1", -2.5, "-3"], {"=a": "@x", "c": "-2+3"}])
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "b", "c"], ["'=1+1", "-2.5", "-3"], ["'@x", "", "'-2+3"]]


@pytest.mark.parametrize(
    ("name", "content"), [("Mino", b"a\r\nMino\r\n"), ("Miño", b"\xef\xbb\xbfa\r\nMi\xc3\xb1o\r\n")]
)
def test_only_a_table_that_excel_would_garble_gets_a_byte_order_mark(tmp_path, name, content):
    write_table(tmp_path / "out.csv", ["a"], iter([[name]]))
    assert (tmp_path / "out.csv").read_bytes() == ReportTable(["a"], [[name]]).as_csv().encode() == content


def test_a_table_that_excel_holds_open_stays_and_the_new_one_is_kept_beside_it(tmp_path, monkeypatch):
    for name in ("out.csv", "out (2).csv"):
        (tmp_path / name).write_text("the user's")
    monkeypatch.setattr(Path, "replace", mock.Mock(side_effect=PermissionError(13, "Access is denied")))
    with pytest.raises(PermissionError, match=r"open in another program\? The new one is .*out \(3\)\.csv"):
        write_table(tmp_path / "out.csv", ["a"], [[1]])
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"out.csv": "the user's", "out (2).csv": "the user's", "out (3).csv": "a\n1\n"}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.text("'=+-@1aÃ©ñ船 ,;\"\t\r\n"), max_size=4))
def test_what_is_written_is_read_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    rows = [{"id": str(index), "text": cell} for index, cell in enumerate(cells)]
    write_table(path, ["id", "text"], rows)
    assert read_table(path, ["id", "text"]).rows == rows


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real Clotho and AudioCaps tables in ../shared")
def test_real_caption_tables_equal_the_csv_module_given_their_encoding():
    paths = [*SHARED.glob("clotho/*.csv"), *SHARED.glob("audiocaps/*.csv")]
    assert paths
    for path in paths:
        latin = path.stem in ("clotho_metadata_development", "clotho_metadata_validation")
        with path.open(encoding="latin-1" if latin else "utf-8", newline="") as file:
            expected = list(csv.DictReader(file, delimiter=";" if path.stem == "clotho_metadata_test" else ","))
        assert read_table(path, list(expected[0])).rows == expected, path.name
