"""Cells that hold more, or less, than one caption."""

import json

import numpy as np
import pytest
from aac_caption import read_corpus
from aac_caption.cli import main
from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.columns import listed_captions
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods import InputError


def test_a_list_in_a_cell_is_its_captions_or_keywords(write_csv):
    table = write_csv(
        "list.csv", ["file_name", "captions", "keywords"], ["a.wav", ["A dog barks", "A hound yelps"], ["Dog", "bark"]]
    )
    (clip,) = read_corpus(table, audio=False)
    assert (clip.captions, clip.keywords) == (("A dog barks", "A hound yelps"), ("dog", "bark"))


@settings(derandomize=True, max_examples=60)
@given(
    st.lists(st.text("ab '\",[]\\é🐦", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4),
    st.sampled_from([str, json.dumps, lambda texts: str(tuple(texts)), lambda texts: str(np.array(texts))]),
)
def test_a_list_is_read_back_whichever_library_wrote_it(captions, write):
    assert listed_captions(write(captions), "x.csv", 2) == captions


@pytest.mark.parametrize(
    "caption", ["[music] A man sings", "(faintly) a bell", '"Stop" a man shouts', '("Stop") a man shouts']
)
def test_brackets_and_quotes_alone_make_no_list(caption):
    assert listed_captions(caption, "x.csv", 2) == [caption]


@pytest.mark.parametrize(
    "text",
    [
        "file_name,caption,\na.wav,A dog barks, then a car passes\nb.wav,Rain falls,\n",
        "file_name,caption\na.wav,\"['A dog', 'A ho\"\n",
    ],
)
def test_a_caption_that_spilled_or_a_list_cut_short_is_refused_by_its_line(text, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match="line 2"):
        read_corpus(tmp_path / "table.csv", audio=False)


def test_a_candidate_may_be_a_list_of_one_but_not_of_two(write_csv):
    references = read_corpus(write_csv("references.csv", ["file_name", "caption"], ["a.wav", "A dog"]), audio=False)
    header = ["file_name", "caption_predicted"]
    assert read_candidates(write_csv("one.csv", header, ["a.wav", ["a dog"]]), references) == {"a.wav": "a dog"}
    with pytest.raises(InputError, match="line 2: 2 captions are listed"):
        read_candidates(write_csv("two.csv", header, ["a.wav", ["a dog", "a cat"]]), references)


def test_a_stated_encoding_is_used_and_an_assumed_one_is_named(write_csv, capsys):
    table = write_csv("cp1251.csv", ["file_name", "caption"], ["a.wav", "паром"], encoding="cp1251")
    main(["keywords", str(table), "--encoding", "cp1251"])
    assert "паром" in capsys.readouterr().out
    main(["keywords", str(table)])
    assert "1252" in capsys.readouterr().err
