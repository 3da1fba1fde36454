import pytest
from aac_caption import CaptionedClip, Manifest, load_domain, read_corpus
from aac_caption.corpora.census import census
from aac_caption.corpora.domains import commonest_keywords
from petl_methods.errors import InputError


def clip(caption="something", *keywords):
    return CaptionedClip("train", caption, (caption,), keywords)


@pytest.mark.parametrize(
    ("example", "inside"),
    [
        (clip("x", "car"), True),
        (clip("x", "fire-engines"), True),
        (clip("x", "carpet", "car-park"), False),
        (clip("A car passes", "rain"), False),
        (clip("Two CARS, passing."), True),
        (clip("The buses stop"), True),
        (clip("A fire engine's siren"), True),
        (clip("Nobody cares about the scar or the fire"), False),
    ],
)
def test_keywords_decide_and_whole_words_of_captions_do_only_without_them(example, inside):
    assert load_domain("road=Car, bus, fire engine").contains(example) is inside


def test_a_domain_and_its_external_part_divide_the_corpus():
    dog, rain = clip("A dog barks"), clip("Rain falls")
    manifest = Manifest("mine", (dog, rain))
    assert load_domain("animals").inside(manifest).clips == (dog,)
    assert load_domain("animals").external(manifest).clips == (rain,)
    with pytest.raises(InputError, match='No train clip of mine is in the domain "vehicles"'):
        load_domain("vehicles").inside(manifest)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_keyword_file_is_read_however_it_was_typed(encoding, tmp_path):
    file = tmp_path / "water.txt"
    file.write_bytes('# wet things\r\nRain; "river"\r\n\r\ncafé-noise , rain\r\n'.encode(encoding))
    domain = load_domain(file)
    assert (domain.name, domain.keywords) == ("water", ("rain", "river", "café noise"))


@pytest.mark.parametrize(("text", "message"), [("animal", "Give animals, vehicles"), ("water= ,", "no keywords")])
def test_a_mistyped_domain_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_domain(text)


def test_the_commonest_keywords_count_clips():
    clips = [clip("x", "rain", "wind"), clip("The rain and the rain"), clip("A dog in the wind and rain")]
    assert commonest_keywords(clips, 3) == [("rain", 3), ("wind", 2), ("dog", 1)]


@pytest.mark.parametrize(
    ("corpus", "animals", "vehicles"),
    [("clotho", [656, 161, 188], [791, 185, 224]), ("audiocaps", [9723, 125, 234], [13480, 169, 341])],
)
def test_the_built_in_domains_have_the_sizes_that_the_docs_state(corpus, animals, vehicles, shared):
    domains = census(read_corpus(shared / "data" / corpus, audio=False), None, top=5)["domains"]
    sizes = {name: list(parts["inside"].values()) for name, parts in domains.items()}
    assert sizes == {"animals": animals, "vehicles": vehicles}


@pytest.mark.parametrize(
    ("caption", "domains"),
    [
        ("A helicopter flies overhead", ["vehicles"]),
        ("A plane takes off and flies away", ["vehicles"]),
        ("An engine purrs", ["vehicles"]),
        ("Tires chirp", []),
        ("A baby is cooing", []),
        ("A man ducks and pets something", []),
        ("Geese honk", ["animals"]),
        ("A woman trains a dog", ["animals"]),
        ("Flies circle", ["animals"]),
        ("A swarm of flies", ["animals"]),
        ("Wind blows and flies buzz", ["animals"]),
        ("A woman speaks and ducks answer", ["animals"]),
        ("Speech followed by barking", ["animals"]),
        ("A long freight train passes", ["vehicles"]),
    ],
)
def test_a_word_used_as_a_verb_does_not_put_a_caption_in_a_domain(caption, domains):
    assert [name for name in ("animals", "vehicles") if load_domain(name).contains(clip(caption))] == domains


def test_keywords_and_a_users_own_sounds_still_match_alone():
    assert load_domain("animals").contains(clip("A helicopter", "flies"))
    assert load_domain("cats=purr").contains(clip("Something purrs"))
    assert not load_domain("insects=flies").contains(clip("A jet flies by"))
