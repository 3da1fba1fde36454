import audiofeat
import petl_methods as petl
import pytest
import torch
from audiofeat.testing import write_tiny_backbone
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import Augmentation, TrainSettings
from sonar_cls.models.augment import masked, mixed
from sonar_cls.models.token_network import FixedNorm, TokenNetwork
from sonar_cls.presets import PRESETS
from sonar_cls.study.published import published_accuracy


@pytest.fixture(scope="module")
def ast_base(tmp_path_factory):
    return audiofeat.load_backbone(write_tiny_backbone(tmp_path_factory.mktemp("base"), width=768, blocks=12))


@pytest.mark.parametrize(
    ("preset", "classes", "expected"),
    [
        ("linear", 4, 4_868),
        ("hpt-16", 4, 17_188),
        ("adapter-256", 4, 10_247),
        ("lora-6", 4, 14_084),
        ("ssf-layernorm", 4, 6_404),
        ("ssf-mhsa", 4, 12_548),
        ("ssf-all", 4, 21_764),
        ("adapter-256-per-block", 5, 70_185),
        ("adapter-128-per-block", 5, 125_517),
        ("working-adapter-64-per-block", 5, 236_181),
        ("hpt-16-per-block", 5, 153_477),
    ],
)
def test_the_papers_presets_train_its_exact_parameter_counts(ast_base, preset, classes, expected):
    chosen = TrainSettings.from_preset(f"paper-{preset}")
    network = TokenNetwork(ast_base, classes, chosen)
    petl.attach(network, chosen.method, train=TokenNetwork.trained_whole)
    trainable = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    petl.detach(network)
    assert trainable == expected


@pytest.mark.parametrize("preset", [name for name in PRESETS if name.startswith("paper")])
def test_every_preset_names_a_method_and_has_no_augmentation(preset):
    chosen = TrainSettings.from_preset(preset)
    assert len(petl.parse(chosen.method)) == 1
    assert (chosen.augment, chosen.class_weights, chosen.normalise) == (Augmentation(), False, "batch")


def test_published_figures_appear_only_on_the_papers_corpus_and_split():
    def figure(preset, corpus, is_papers):
        metrics = {"corpus": corpus, "split": {"is_papers": is_papers}}
        return published_accuracy(TrainSettings.from_preset(preset), metrics)

    assert figure("paper-hpt-16", "shipsear", True) == 60.1
    assert figure("paper-hpt-16-per-block", "vtuad", True) == 91.8
    assert figure("paper-hpt-16", "shipsear", False) is None
    assert figure("paper-working-adapter-64", "deepship", True) is None


@pytest.mark.parametrize("method", ["linear", "hpt", "hpt:sites=mlp", "adapter:sites=block", "ssf+lora"])
def test_skipping_unused_tokens_leaves_the_logits_alone(backbone, method):
    torch.manual_seed(0)
    network = TokenNetwork(audiofeat.load_backbone(backbone), 3, TrainSettings(bands=32))
    petl.attach(network, method, train=TokenNetwork.trained_whole)
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(0, 0.3)
    features = torch.randn(2, 32, 40)
    whole = network.eval()(features)
    network.skip_unused_tokens()
    torch.testing.assert_close(network(features), whole)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 100), st.sampled_from([1, 2]))
def test_a_mask_hides_whole_stretches_and_never_over_half_of_a_short_clip(bands, frames, widest, dim):
    torch.manual_seed(0)
    kept = masked(torch.ones(16, bands, frames), Augmentation(**{("band_mask", "time_mask")[dim - 1]: widest})).mean(
        dim=3 - dim
    )
    assert set(kept.unique().tolist()) <= {0, 1}
    hidden = (kept == 0).sum(dim=1)
    assert hidden.max() <= min(2 * widest, kept.shape[1] / 2)
    assert hidden.any() == (kept.shape[1] >= 4)


def test_digital_silence_normalises_and_masks_without_nan(backbone):
    network = TokenNetwork(
        audiofeat.load_backbone(backbone), 2, TrainSettings(bands=16, augment=Augmentation(time_mask=99, band_mask=99))
    )
    silence = torch.full((3, 16, 16), -100.0)
    network.normalise.fit([silence])
    assert network.train()(silence).isfinite().all()


def test_mixup_blends_features_and_labels_in_the_same_shares():
    features, targets = mixed(torch.tensor([0.0, 8.0]).view(2, 1, 1), torch.eye(2), torch.tensor([0.75, 0.5]))
    assert features.flatten().tolist() == [2, 4]
    assert targets.tolist() == [[0.75, 0.25], [0.5, 0.5]]


def test_the_kaldi_front_end_is_normalised_as_ast_was_pretrained():
    features = torch.randn(6, 8, 50, generator=torch.Generator().manual_seed(0)) * 4 + torch.arange(8)[:, None]
    norm = FixedNorm(8, like_ast=True)
    norm.fit(features.split(4))
    torch.testing.assert_close(norm(features), (features - features.mean()) / (2 * features.std(correction=0)))
