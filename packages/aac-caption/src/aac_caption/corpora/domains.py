"""Domains: the clips of a corpus that a list of keywords picks out. The rest are "external"."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from petl_methods import InputError
from petl_methods.experiment.files import read_text

from aac_caption.corpora.manifest import CaptionedClip, Manifest

logger = logging.getLogger(__name__)

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("keywords").glob("*.txt"))}
_MAX_LIST_BYTES = 2**20
_WORD = re.compile(r"[^\W_]+")
_FUNCTION_WORDS = re.compile(
    r"a|an|and|are|as|at|be|being|by|for|from|in|into|is|it|its|of|on|or|s|some|that|the|then|there|to|while|with"
)
# As verbs these mean something else: "a helicopter flies".
_NOUNS_AND_VERBS = re.compile(r"flies|(?:fly|dove|duck|bug|pet|bear|seal|swallow|train|ship|jet|plane|wave|tap)s?")
# These stand for a built-in domain among keywords, but a caption says them of anything: "an engine purrs".
_SHARED_SOUNDS = re.compile(r"driving|accelerating|(?:bark|chirp|coo|croak|honk|purr|squawk|tweet)(?:s|ing)?")
_BEFORE_A_NOUN = re.compile(
    r"a|an|the|some|many|several|multiple|few|two|three|of|by|with|from|while|as|large|small|big|loud|distant|ocean|sea"
)
_BEFORE_A_PLAIN_VERB = re.compile(r"\w+[^s]s|they|we|i|you|he|she|it|someone|people|men|women|children|geese|to")


def _is_verb(words: tuple[str, ...], index: int) -> bool:
    """Judged by the word before: "flies buzz" and "a freight train" are nouns, "a plane flies" is not."""
    if index == 0 or _BEFORE_A_NOUN.fullmatch(words[index - 1]):
        return False
    if words[index - 1] == "and" and words[index] in ("ducks", "bugs", "doves", "trains", "planes", "jets", "waves"):
        return False
    return words[index].endswith(("s", "ing")) or bool(_BEFORE_A_PLAIN_VERB.fullmatch(words[index - 1]))


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(unicodedata.normalize("NFC", text).casefold()))


@dataclass(frozen=True)
class Domain:
    """A named list of keywords. Letter case, hyphens and a plural in -s or -es make no difference to a match."""

    name: str
    keywords: tuple[str, ...]

    @cached_property
    def _phrases(self) -> frozenset[tuple[str, ...]]:
        phrases = [words for words in map(_words, self.keywords) if words]
        return frozenset((*words[:-1], words[-1] + ending) for words in phrases for ending in _endings(words[-1]))

    @cached_property
    def _lengths(self) -> frozenset[int]:
        return frozenset(map(len, self._phrases))

    @cached_property
    def _last_words(self) -> frozenset[str]:
        return frozenset(phrase[-1] for phrase in self._phrases)

    def contains(self, clip: CaptionedClip) -> bool:
        """Whether one of the clip's keywords is on the list or, if it has none, a caption holds one that is.

        In a caption, a word that is also a verb does not count where it is used as one.
        """
        if clip.keywords:
            return not self._phrases.isdisjoint(map(_words, clip.keywords))
        return any(
            words[start : start + length] in self._phrases
            and not (length == 1 and self._is_ambiguous(words[start]) and _is_verb(words, start))
            for words in map(_words, clip.captions)
            if not self._last_words.isdisjoint(words)
            for length in self._lengths
            for start in range(len(words) - length + 1)
        )

    def _is_ambiguous(self, word: str) -> bool:
        return bool(_NOUNS_AND_VERBS.fullmatch(word) or (self.name in BUILT_IN and _SHARED_SOUNDS.fullmatch(word)))

    def inside(self, manifest: Manifest) -> Manifest:
        """The domain's clips. A domain that has none is an error."""
        clips = manifest.where(self.contains)
        if not clips:
            raise InputError(
                f'No {" or ".join(manifest.splits)} clip of {manifest.name} is in the domain "{self.name}". '
                "`aac-caption keywords` shows the keywords that there are."
            )
        return clips

    def external(self, manifest: Manifest) -> Manifest:
        return manifest.where(lambda clip: not self.contains(clip))

    def part(self, manifest: Manifest, *, external: bool) -> Manifest:
        """The clips inside or outside, which must be some. It logs how they were told apart."""
        clips = self.external(manifest) if external else self.inside(manifest)
        if not clips:
            raise InputError(f'Every clip is in the domain "{self.name}", so none is external.')
        logger.info(
            '%s of %s clips are %s "%s". %s have no keywords, and were judged by their captions.',
            len(clips),
            len(manifest),
            "outside" if external else "in",
            self.name,
            sum(not clip.keywords for clip in manifest),
        )
        return clips


def _endings(word: str) -> tuple[str, ...]:
    # "cares" is not the plural of "car".
    return ("", "es") if word.endswith(("s", "x", "z", "ch", "sh")) else ("", "s")


def load_domain(domain: str | Path) -> Domain:
    """A domain from "animals", "vehicles", a text file of keywords, or a list such as "water=rain,river,wave".

    In a file, keywords are separated by line breaks, commas or semicolons, and "#" starts a comment.
    """
    text = str(domain)
    inline = re.fullmatch(r"([\w -]+)=(.*)", text, re.DOTALL)
    file = BUILT_IN.get(text.lower(), Path(text).expanduser())
    if inline:
        name, keywords = inline[1].strip(), _keywords_in(inline[2])
    elif file.is_file():
        name, keywords = file.stem, _keywords_in(read_text(file, max_bytes=_MAX_LIST_BYTES))
    else:
        raise InputError(
            f'"{text}" is no domain. Give {", ".join(BUILT_IN)}, a text file of keywords, or a list such as '
            '"water=rain,river,wave".'
        )
    if not keywords:
        raise InputError(f'The domain "{text}" has no keywords. List some, separated by commas or line breaks.')
    return Domain(name, keywords)


def _keywords_in(text: str) -> tuple[str, ...]:
    entries = re.split(r"[,;\t\r\n]", re.sub(r"#[^\r\n]*", "", text))
    return tuple(dict.fromkeys(" ".join(words) for words in map(_words, entries) if words))


def commonest_keywords(clips: Iterable[CaptionedClip], count: int) -> list[tuple[str, int]]:
    """What a domain's list can match, with the number of clips: keywords, or caption words where there are none."""
    clips_with: Counter[str] = Counter()
    for clip in clips:
        words = (word for word in _words(" ".join(clip.captions)) if not _FUNCTION_WORDS.fullmatch(word))
        clips_with.update(set(clip.keywords or words))
    return sorted(clips_with.items(), key=lambda item: (-item[1], item[0]))[:count]
