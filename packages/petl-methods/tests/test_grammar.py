"""Methods as text, and their options."""

import subprocess
import sys

import petl_methods as petl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hpt", [petl.HPT(bins=16, shared=True, gated=False)]),
        ("hpt-gated+lora", [petl.HPT(gated=True), petl.LoRA(8, 8.0, ("query", "value"), shared=False)]),
        (" HPT Gated : Bins = 8 , ", [petl.HPT(bins=8, gated=True)]),
        ("hpt_gated:binning=Laplacian", [petl.HPT(gated=True, binning="laplacian")]),
        ("linear + FULL", [petl.LinearProbe(), petl.Full()]),
        ("adapter:reduction=64.0,shared=No", [petl.Adapter(reduction=64, shared=False)]),
        ("LoRA:targets = Query / MLP_in,alpha=.5", [petl.LoRA(alpha=0.5, targets=["query", "mlp-in"])]),
        ("lora:stream=decoder,blocks=0/-1", [petl.LoRA(stream="decoder", blocks=(0, -1))]),
        ("ssf:sites=MHSA,blocks=0/1/2", [petl.SSF(sites="mhsa", blocks=range(3))]),
        ("freeze:roles=Encoder Attention", [petl.Freeze("encoder-attention")]),
    ],
)
def test_letter_case_and_spaces_do_not_matter(text, expected):
    assert petl.parse(text) == tuple(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no method ''. Choose from .*adapter, .*hpt, hpt-gated, .*ssf"),
        ("hpt+lroa", "no method 'lroa'"),
        ("lora:r=4", "no option 'r'. Its options are alpha, blocks, dropout, modules, rank, shared, stream, targets"),
        ("linear:rank=4", "no option 'rank'. It takes none"),
        ("lora:targets=query,value", "'value' in .* is not option=value. Join the items of a list with \"/\""),
        ("lora:alpha=0,5", "'5' in .* is not option=value"),
        ("lora:rank=4,Rank=8", "rank is given twice"),
        ("lora:rank=2.5", "rank must be a whole number, not '2.5'"),
        ("lora:rank=0", "rank must be above 0"),
        ("lora:alpha=nan", "alpha must be a finite number"),
        ("lora:dropout=1", "dropout must be at least 0 and below 1"),
        ("lora:targets=q_proj", "targets must be one of query, key, value, .*not 'q_proj'"),
        ("lora:blocks=", "blocks must be a whole number"),
        ("adapter:shared=maybe", "shared must be true or false"),
        ("hpt:binning=square", "gaussian.*laplacian.*triangular"),
    ],
)
def test_an_error_names_the_bad_option_and_the_valid_ones(text, message):
    with pytest.raises(petl.TuningError, match=message):
        petl.parse(text)


@pytest.mark.parametrize("options", [{"rank": True}, {"rank": None}, {"targets": ()}, {"stream": "both"}])
def test_options_given_in_python_are_checked_too(options):
    with pytest.raises(petl.TuningError, match=f"{next(iter(options))} must be"):
        petl.LoRA(**options)


BLOCKS = st.none() | st.lists(st.integers(-12, 11), min_size=1, max_size=3)
POSITIVE = st.floats(1e-30, 1e30)
SITES = st.lists(st.sampled_from(["attention", "mlp", "block"]), min_size=1)
METHOD = (
    st.builds(petl.HPT, bins=st.integers(1, 64), gated=st.booleans(), eps=POSITIVE, sites=SITES, blocks=BLOCKS)
    | st.builds(petl.LoRA, alpha=POSITIVE, shared=st.booleans(), stream=st.sampled_from(["all", "decoder"]))
    | st.builds(petl.Full, blocks=BLOCKS)
)


@settings(derandomize=True, deadline=None)
@given(st.lists(METHOD, min_size=1, max_size=3))
def test_printed_methods_parse_back(methods):
    assert petl.parse("+".join(map(str, methods))) == tuple(methods)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*":,=/+- 1.", "lora", "hpt", "rank", "bins", "blocks", "inf", "9" * 400])))
def test_any_text_parses_or_gets_one_line(pieces):
    try:
        outcome = "+".join(map(str, petl.parse("".join(pieces))))
    except petl.TuningError as error:
        outcome = str(error)
    assert len(outcome.splitlines()) == 1


def test_parsing_does_not_wait_for_torch():
    program = "import sys, petl_methods; petl_methods.parse('hpt:bins=8+lora'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
