"""The packed loss, the beam search and the draws, against transformers' own."""

import numpy as np
import petl_methods as petl
import pytest
import torch
import torch.nn.functional as F
from aac_caption.model.bart import bart_from
from aac_caption.model.batches import batch_of, caption_row, in_bucket, padded
from aac_caption.model.beam_search import beam_search
from aac_caption.model.caption_model import ScoredCaption, by_agreement
from aac_caption.model.drawing import draw_captions
from aac_caption.model.network import Network
from aac_caption.settings import Decoding
from aac_caption.training.augment import masked, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import BartForConditionalGeneration

START, END, BANNED, VOCABULARY = 0, 2, [0, 1, 3], 14


def tiny(seed=0, method=None):
    """The network, and transformers' model around the same weights. They are large, so that the input matters."""
    torch.manual_seed(seed)
    sizes = {"d_model": 16, "vocab_size": VOCABULARY, "init_std": 0.25, "forced_eos_token_id": None}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
    network = Network(bart_from(sizes), 6)
    plain = BartForConditionalGeneration(network.bart.config)
    plain.model, plain.lm_head.weight = network.bart, network.bart.shared.weight
    if method:
        petl.attach(network, method, train=())
        for tensor in network.petl.parameters():
            tensor.data.normal_(0, 0.3)
    return network.eval(), plain.eval()


def search(network, clips, decoding):
    found, _ = beam_search(network, *padded(clips, 32), torch.full((len(clips),), START), decoding, END, BANNED)
    return [[token for token in row if token != END] for row in found[:, 0].tolist()]


CAPTIONS = st.lists(st.lists(st.integers(4, VOCABULARY - 1), min_size=1, max_size=7), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 5), CAPTIONS), min_size=1, max_size=3), st.sampled_from([0.0, 0.2]))
def test_a_packed_batch_has_the_loss_and_gradients_of_each_caption_run_alone(clips, smoothing):
    network, plain = tiny()
    embeddings = [torch.randn(positions, 6) for positions, _ in clips]
    captions = [[[START, *ids, END] for ids in of_clip] for _, of_clip in clips]
    expected = 0
    for rows, of_clip in zip(embeddings, captions, strict=True):
        for ids in map(torch.tensor, of_clip):
            logits = plain(inputs_embeds=network.project(rows)[None], decoder_input_ids=ids[None, :-1]).logits[0]
            expected += F.cross_entropy(logits, ids[1:], reduction="sum", label_smoothing=smoothing)
    loss = network(*batch_of(embeddings, list(map(caption_row, captions)), 32), label_smoothing=smoothing)
    torch.testing.assert_close(loss, expected)
    ours, theirs = (torch.autograd.grad(value, list(network.parameters())) for value in (loss, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("decoding", "method"),
    [
        (Decoding(min_tokens=5, max_tokens=20), None),
        (Decoding(beams=1, min_tokens=5, max_tokens=12), None),
        (Decoding(beams=3, min_tokens=1, max_tokens=6, no_repeat=0, length_penalty=0.5), None),
        (Decoding(beams=2, min_tokens=2, max_tokens=9, no_repeat=1, length_penalty=2.0), None),
        (Decoding(min_tokens=5, max_tokens=14, no_repeat=2), "hpt:bins=4+lora:rank=2+adapter:reduction=4+ssf"),
    ],
)
def test_beam_search_in_a_padded_batch_finds_what_transformers_finds_for_each_clip_alone(decoding, method):
    network, plain = tiny(1, method)
    clips = [3 * torch.randn(1 + index % 4, 6) for index in range(6)]
    options = {"early_stopping": True, "length_penalty": decoding.length_penalty} if decoding.beams > 1 else {}
    expected = [
        plain.generate(
            inputs_embeds=network.project(clip)[None],
            decoder_start_token_id=START,
            num_beams=decoding.beams,
            min_new_tokens=decoding.min_tokens,
            max_new_tokens=decoding.max_tokens,
            no_repeat_ngram_size=decoding.no_repeat,
            suppress_tokens=BANNED,
            **options,
        )[0].tolist()
        for clip in clips
    ]
    found = search(network, clips, decoding)
    assert found == [[token for token in row if token > 3] for row in expected]
    assert len(set(map(tuple, found))) > 1


def test_a_caption_has_its_least_tokens_and_no_trigram_twice():
    network, _ = tiny(2)
    clips = [torch.randn(2, 6) for _ in range(8)]

    def repeats(row):
        return len(set(zip(row, row[1:], row[2:], strict=False))) < len(row) - 2

    assert any(map(repeats, search(network, clips, Decoding(no_repeat=0, min_tokens=20, max_tokens=20))))
    assert not any(repeats(row) or len(row) < 5 for row in search(network, clips, Decoding(min_tokens=5)))


def test_a_clip_longer_than_any_in_training_is_averaged_down():
    embeddings, audio_mask = padded([torch.arange(6.0)[:, None], torch.ones(1, 1)], positions=3)
    assert embeddings[..., 0].tolist() == [[0.5, 2.5, 4.5], [1, 0, 0]]
    assert audio_mask.tolist() == [[True] * 3, [True, False, False]]


def test_standardised_embeddings_are_centred_and_one_long_even_with_a_constant_feature():
    network, _ = tiny()
    rows = 50 + torch.randn(400, 6) * torch.tensor([1, 2, 3, 4, 5, 0])
    network.standardise_by(rows.split(7))
    scaled = (rows - network.mean) * network.scale
    np.testing.assert_allclose(scaled.mean(0), 0, atol=1e-4)
    np.testing.assert_allclose(scaled.square().mean(0), [1 / 6] * 5 + [0], atol=1e-4)


def test_mixup_keeps_most_of_each_clip_and_takes_nothing_from_padding():
    torch.manual_seed(0)
    embeddings, audio_mask = padded([torch.ones(2, 1), torch.full((1, 1), 3.0)] * 50, 32)
    blended = mixed(embeddings, audio_mask, 1.0)[::2, :, 0]
    assert 1 <= blended[:, 0].min() < 1.5 < blended[:, 0].max() <= 2
    assert (blended[:, 1] == 1).all()


def test_masking_hides_its_share_but_never_a_whole_clip():
    torch.manual_seed(0)
    scenes = masked(*padded([torch.ones(1, 100)] * 200, 32), 0.5, torch.zeros(100))
    assert scenes.sum((1, 2)).min() > 0
    assert scenes.mean().item() == pytest.approx(0.5, abs=0.02)
    sequences = masked(*padded([torch.ones(30, 100)] * 200, 32), 0.5, torch.zeros(100))
    assert sequences.mean().item() == pytest.approx(0.25, abs=0.02)


def test_each_of_the_n_best_is_scored_by_its_mean_log_probability_and_transformers_finds_the_same():
    network, plain = tiny(1)
    clip, decoding = 3 * torch.randn(3, 6), Decoding(min_tokens=1, max_tokens=20)
    (found,), (scores,) = beam_search(network, *padded([clip], 32), torch.tensor([START]), decoding, END, BANNED)
    theirs = plain.generate(
        inputs_embeds=network.project(clip)[None],
        decoder_start_token_id=START,
        num_beams=4,
        num_return_sequences=4,
        early_stopping=True,
        min_new_tokens=1,
        max_new_tokens=20,
        no_repeat_ngram_size=3,
        suppress_tokens=BANNED,
        return_dict_in_generate=True,
        output_scores=True,
    )
    assert [row[row > 3].tolist() for row in found] == [row[row > 3].tolist() for row in theirs.sequences]
    torch.testing.assert_close(scores, theirs.sequences_scores)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.lists(st.tuples(st.integers(1, 5), CAPTIONS), min_size=1, max_size=3))
def test_a_bucket_keeps_a_batchs_loss_and_has_one_of_four_shapes(clips):
    network, _ = tiny()
    rows = [caption_row([[START, *ids, END] for ids in of_clip]) for _, of_clip in clips]
    batch = batch_of([torch.randn(positions, 6) for positions, _ in clips], rows, 5)
    bucket = in_bucket(batch, 5, longest_row=32)
    torch.testing.assert_close(network(*bucket, label_smoothing=0.1), network(*batch, label_smoothing=0.1))
    allowed = [
        [(len(clips), 5, 6), (len(clips), 5), *[(len(clips), n)] * 2, *[(len(clips) * n,)] * 3] for n in (8, 16, 24, 32)
    ]
    assert [tuple(tensor.shape) for tensor in bucket] in allowed


def drawn(network, clips, count, lengths):
    starts = torch.full((len(clips),), START)
    return draw_captions(network, *padded(clips, 32), starts, count, torch.tensor(lengths), END, BANNED)


def test_each_drawn_token_is_as_likely_as_transformers_says():
    network, plain = tiny(1)
    clip = 3 * torch.randn(3, 6)
    (draws,) = drawn(network, [clip], 4000, [3])
    start = []
    for place, tolerance in enumerate([1e-3, 0.04, 0.08]):
        inputs = {"inputs_embeds": network.project(clip)[None], "decoder_input_ids": torch.tensor([[START, *start]])}
        expected = plain(**inputs).logits[0, -1].detach().index_fill(0, torch.tensor(BANNED), -torch.inf).softmax(0)
        shares = torch.bincount(draws[:, place], minlength=VOCABULARY) / len(draws)
        torch.testing.assert_close(shares, expected, atol=tolerance, rtol=0)
        start.append(4 + int(shares[4:].argmax()))
        draws = draws[draws[:, place] == start[-1]]


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 9)), min_size=2, max_size=4))
def test_a_clips_draws_are_the_same_in_any_batch_and_stay_ended(shapes):
    network, _ = tiny(1)
    clips, lengths = [3 * torch.randn(positions, 6) for positions, _ in shapes], [length for _, length in shapes]
    for clip, length, draws in zip(clips, lengths, drawn(network, clips, 6, lengths), strict=True):
        assert draws[:, :length].tolist() == drawn(network, [clip], 6, [length])[0].tolist()
        assert (draws[:, length:] == END).all()
        assert ((draws == END).cummax(1).values == (draws == END)).all()


def test_the_beam_that_agrees_with_the_draws_comes_first_with_its_unweighted_cider_d():
    beams = [ScoredCaption("rain falls very hard", -0.1), ScoredCaption("a dog barks twice", -0.2)]
    ranked = by_agreement(beams, ["A dog barks twice.", " a dog barks twice", "a cat meows once", ""])
    # Two draws match at all four orders, and the third in one of four words.
    assert ranked == [("a dog barks twice", pytest.approx(10 * (2 + 1 / 4 / 4) / 4)), ("rain falls very hard", 0)]
