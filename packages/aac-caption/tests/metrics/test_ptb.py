import json
import shutil

import pytest
from aac_caption import ptb_tokenize, read_corpus
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

AWKWARD = [
    "The engines rev.",
    "Birds, etc. sing to Mr. Smith, e.g. over a p.a. at 5 a.m.",
    "It is plan B. The dog knows plan b. again",
    "o'clock rock'n'roll 'em y'all ma'am o'er c'mon let's",
    "can't won't ain't shouldn't've DON'T Cannot gonna,",
    "dogs' 'sound' 'small 's '90s 'til 'cause 'tis it`s",
    "a/b/c/d 1/2 24/7 w/ x and/or",
    "$5 5% #1 #tag @home a+b a=b AT&T r&b a_b ** ~ < > <unk> </s> [x] {y} a|b",
    "wow!! what?! hi!there a--b a---b ----- -5 +3 5-10 10:30 3.5kHz 2nd 1,000-fold .5 a,b-c",
    "a\u2013b a\u2014b \u2026 ½ € £ ° naïve 狗叫 «a» \u2018a\u2019 \u201cb\u201d it\u2019s x²",
    "man's-dog e-mail's non- co-op's dog-isn't singin' a:b &amp; :) end",
]


def java_tokens(captions):
    if not shutil.which("java"):
        pytest.skip("needs Java, for the reference tokenizer")
    return PTBTokenizer().tokenize({0: [{"caption": caption} for caption in captions]})[0]


def ours(caption):
    return " ".join(ptb_tokenize(caption))


def test_the_recorded_cases_of_the_reference_tokenizer_hold(shared):
    cases = json.loads((shared / "golden/caption-scores/tokenization.json").read_bytes())
    assert {caption: ours(caption) for caption in cases} == cases


def test_awkward_text_is_tokenized_as_java_does_it():
    assert list(map(ours, AWKWARD)) == java_tokens(AWKWARD)


@pytest.mark.parametrize(("corpus", "count"), [("clotho", 29_645), ("audiocaps", 57_188)])
def test_every_caption_of_a_corpus_is_tokenized_as_java_does_it(corpus, count, shared):
    captions = [text for clip in read_corpus(shared / "data" / corpus, audio=False) for text in clip.captions]
    assert len(captions) == count
    assert [text for text, java in zip(captions, java_tokens(captions), strict=True) if ours(text) != java] == []


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("a<>|'n.-t \r\n\u2028\x85\x00"))
def test_no_token_can_break_out_of_a_line_or_a_field(text):
    tokens = ptb_tokenize(text)
    assert " ".join(tokens).split() == tokens
    assert all(token.isprintable() and "||" not in token for token in tokens)
