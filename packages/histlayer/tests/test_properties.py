"""Generated sizes. Only this file needs hypothesis, so that the kernel's tests run where there is none."""

import pytest
import torch
from cases import assert_close, in_float64, random_inputs, results_of
from histlayer import cpu_path
from histlayer.binning import BINNINGS
from torch.nn.functional import adaptive_avg_pool1d

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
seeded = hypothesis.settings(
    max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
SIZES = [*(st.integers(1, most) for most in (40, 20, 20, 60)), st.sampled_from(list(BINNINGS))]


@seeded
@hypothesis.given(*SIZES)
def test_any_sizes_follow_the_definition_with_torchs_adaptive_pooling(tokens, features, bins, windows, binning):
    def definition(x, projection, centers, widths):
        responses = BINNINGS[binning].response((torch.einsum("ind,bd->inb", x, projection) + centers) * widths)
        shares = responses / (responses.sum(2, keepdim=True) + 0.01)
        return adaptive_avg_pool1d(shares.mT, windows).mT.flatten(1)

    inputs = random_inputs(2, tokens, features, bins, torch.float64, torch.float64)
    assert_close(in_float64(inputs, windows=windows, eps=0.01, binning=binning), results_of(definition, inputs), 1e-10)


@seeded
@hypothesis.given(*SIZES, st.lists(st.floats(0, 1), max_size=4))
def test_the_cpu_shortcut_matches_float64_at_any_sizes_and_lengths(tokens, features, bins, windows, binning, filled):
    lengths = torch.tensor([tokens, *(round(share * tokens) for share in filled)]) if filled else None
    inputs = random_inputs(1 + len(filled), tokens, features, bins)
    results = results_of(lambda *leaves: cpu_path.histogram(*leaves, windows, 0.1, lengths, binning), inputs)
    assert_close(results, in_float64(inputs, windows=windows, eps=0.1, lengths=lengths, binning=binning))
