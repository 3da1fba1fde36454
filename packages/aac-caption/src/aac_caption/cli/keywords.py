"""The command that describes a corpus."""

import json as json_format

from petl_methods import InputError


def keywords(
    corpus: str, *, domain: str | None = None, audio: str | None = None, top: int = 30, json: bool = False
) -> None:
    """Show a corpus's commonest keywords, and the size of each split and domain.

    Args:
        corpus: A folder of Clotho or AudioCaps, or a CSV of captions.
        domain: animals, vehicles, a file of keywords, or a list like water=rain,river. By default the first two.
        audio: The folder of the audio, if it is not beside the captions.
        top: How many keywords to show. They are counted in the training split, and within --domain if it is given.
        json: Print JSON.
    """
    from aac_caption import load_domain, read_corpus
    from aac_caption.corpora.census import as_text, census

    if top < 0:
        raise InputError(f"--top is {top}. It must be 0 or more.")
    chosen = load_domain(domain) if domain else None
    counts = census(read_corpus(corpus, audio=audio or True), chosen, top)
    print(json_format.dumps(counts, indent=2) if json else as_text(counts))
