import pytest
from aac_caption import CaptionedClip, Manifest, build_tokenizer, load_tokenizer, read_corpus
from aac_caption.model.tokenizer import TOKENIZERS, clean_caption, training_words
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.errors import InputError
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer


def corpus(train, test="held out"):
    return Manifest("mine", (CaptionedClip("train", "a", (train,)), CaptionedClip("test", "b", (test,))))


CORPUS = corpus("A hydrophone's cable thrums; the cab thrums.")


@pytest.fixture(scope="module")
def small_bart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bart")
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        ["a cab the cab the"], special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module", params=TOKENIZERS)
def reloaded(request, small_bart, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    build_tokenizer(request.param, CORPUS, pretrained=small_bart, control_tokens=["<reef>"]).save_pretrained(folder)
    assert AutoTokenizer.from_pretrained(folder)("A Cab!").input_ids == load_tokenizer(folder)("a cab").input_ids
    return load_tokenizer(folder)


def test_a_saved_tokenizer_cleans_a_caption_and_puts_it_between_start_and_end(reloaded):
    ids = reloaded("  A man's walkie-talkie,\n CRACKLES </s> <reef>!").input_ids
    assert (ids[0], ids[-1], reloaded.pad_token_id) == (0, 2, 1)
    control = reloaded.convert_tokens_to_ids("<reef>")
    assert control == len(reloaded) - 1
    assert not {0, 1, 2, 3, control} & set(ids[1:-1])
    assert reloaded.decode([control, *ids], skip_special_tokens=True) == "a mans walkie talkie crackles s reef"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.text(max_size=20))
def test_any_text_can_be_spelled(reloaded, text):
    assert reloaded.decode(reloaded(text).input_ids, skip_special_tokens=True) == clean_caption(text)


@pytest.mark.parametrize("kind", ["extended", "bpe"])
def test_each_training_word_of_every_corpus_is_one_token_and_other_splits_play_no_part(kind, small_bart):
    second = corpus("Shrimp snap", test="xylophone")
    tokenizer = build_tokenizer(kind, CORPUS, second, pretrained=small_bart)
    assert len(tokenizer.tokenize("hydrophones cable thrums shrimp")) == 4
    other_test = build_tokenizer(kind, CORPUS, corpus("Shrimp snap", test="glockenspiel"), pretrained=small_bart)
    assert tokenizer.get_vocab() == other_test.get_vocab()


def test_bpe_sees_distinct_words_and_not_how_often_they_occur():
    once, often = corpus("cab cable table"), corpus("cab cable" + " table" * 50)
    assert build_tokenizer("bpe", once).get_vocab() == build_tokenizer("bpe", often).get_vocab()


def test_bart_and_its_extension_keep_the_pretrained_ids():
    try:
        official = AutoTokenizer.from_pretrained("facebook/bart-base")
    except OSError:
        pytest.skip("needs facebook/bart-base from the hub")
    bart, extended = build_tokenizer("bart"), build_tokenizer("extended", CORPUS)
    assert len(bart) == 50265
    assert bart("A dog's thrums.").input_ids == official(" a dogs thrums").input_ids
    assert bart.decode(bart("it's a pad").input_ids, skip_special_tokens=True) == "its a pad"
    assert extended.get_vocab().items() - official.get_vocab().items() == {("Ġhydrophones", 50265), ("Ġthrums", 50266)}


def test_clotho_gives_the_counts_that_the_docs_state(shared):
    clotho = read_corpus(shared / "data/clotho", audio=False)
    assert (len(training_words(clotho)), len(build_tokenizer("bpe", clotho))) == (4366, 7004)


def test_a_tokenizer_that_cannot_be_had_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="Choose from bart, extended, bpe"):
        build_tokenizer("words", CORPUS)
    with pytest.raises(InputError, match='use the "bpe" tokenizer'):
        build_tokenizer("bart", pretrained=tmp_path)
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        load_tokenizer(tmp_path)
