import pytest
import torch
from audiofeat import EncoderSettings, FeatureSettings, LogMel, cached_embeddings, load_backbone, load_encoder

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


@pytest.mark.parametrize("front_end", ["paper", "kaldi"])
def test_front_ends_match_the_cpu_even_under_autocast(front_end):
    log_mel = LogMel(FeatureSettings(front_end))
    waveforms = torch.randn(4, 80000, generator=torch.Generator().manual_seed(0))
    expected = log_mel(waveforms)
    with torch.autocast("cuda"):
        torch.testing.assert_close(log_mel.cuda()(waveforms.cuda()).cpu(), expected, atol=0.02, rtol=0)


def test_the_backbone_matches_the_cpu(tiny_ast):
    backbone = load_backbone(tiny_ast)
    features = torch.randn(2, 64, 251, generator=torch.Generator().manual_seed(0))
    expected = backbone(features)
    torch.testing.assert_close(backbone.cuda()(features.cuda()).cpu(), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("output", ["sequence", "scene", "base2levelmel"])
def test_cached_embeddings_match_the_cpu(tiny_passt, record, output):
    paths, settings = [record("a.wav", 12), record("b.wav", 0.05)], EncoderSettings(tiny_passt, output)
    expected = load_encoder(settings, device="cpu").embed(paths)
    torch.testing.assert_close(list(cached_embeddings(paths, settings, device="cuda")), expected, atol=0.02, rtol=0)
