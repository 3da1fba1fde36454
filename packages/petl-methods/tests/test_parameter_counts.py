"""The HPT paper's model, built on the meta device, against counts made from the authors' own code."""

import petl_methods as petl
import pytest
import torch
from torch import nn
from transformers import ASTConfig, ASTModel

PAPER_LORA = "lora:alpha=1,targets=query,shared=true,rank="


def count(text, classes):
    with torch.device("meta"):
        model = nn.Module()
        model.normalise = nn.BatchNorm1d(128)
        # 157 frames are 5 s, or 182 tokens.
        model.backbone = ASTModel(ASTConfig(max_length=157))
        model.head = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, classes))
        petl.attach(model, text, train=("head", "normalise"))
    return petl.summary(model).trainable_parameters


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("linear", 4_868),
        ("hpt", 17_188),
        ("adapter:reduction=256", 10_247),
        (f"{PAPER_LORA}6", 14_084),
        ("ssf:sites=layernorm,shared=true", 6_404),
        ("ssf:sites=mhsa,shared=true", 12_548),
        ("ssf:sites=all,shared=true", 21_764),
        ("full", 85_399_556),
    ],
)
def test_exact_counts_with_four_classes_and_769_more_with_five(text, expected):
    assert (count(text, 4), count(text, 5)) == (expected, expected + 769)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("adapter:reduction=256,shared=false", 70_185),
        ("adapter:reduction=128,shared=false", 125_517),
        ("adapter:reduction=64,shared=false", 236_181),
        ("hpt:shared=false", 153_477),
    ],
)
def test_exact_counts_per_block(text, expected):
    assert count(text, 5) == expected


@pytest.mark.parametrize(
    ("text", "classes", "thousands"),
    [
        ("adapter:reduction=128", 4, 14.9),
        ("adapter:reduction=64", 4, 24.1),
        ("hpt:bins=4", 4, 7.9),
        ("hpt:bins=8", 4, 11.0),
        (f"{PAPER_LORA}12", 4, 23.3),
        ("hpt:bins=4,shared=false", 5, 42.6),
        ("hpt:bins=8,shared=false", 5, 79.6),
    ],
)
def test_the_papers_rounded_counts(text, classes, thousands):
    assert round(count(text, classes) / 1000, 1) == thousands
