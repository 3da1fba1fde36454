"""The tokenization that published caption scores rest on, without Java.

It does what pycocoevalcap does with the Stanford PTB tokenizer: lower case, clitics split off, brackets named,
punctuation dropped. Each caption is tokenized alone, where the Java tokenizer lets one affect the next.
"""

import re
import unicodedata
from functools import lru_cache

_LETTER = r"[^\W\d_\u00b2\u00b3\u00b9\u00bc-\u00be]"
_ALNUM = rf"(?:{_LETTER}|\d)"
_CLITIC = r"'(?i:[smd]|re|ve|ll)"
_PART = rf"(?:[dDoOlL]'{_ALNUM})?{_ALNUM}+"
_SLASHED_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_ABBREVIATIONS = (
    "(?i:adj|adm|adv|al|ala|apr|assn|aug|ave|blvd|bros|calif|capt|cf|co|col|colo|conn|corp|cos|cpl|ct|dec|dept|det|dr"
    "|drs|esq|est|etc|ext|feb|fla|fri|ft|ga|gen|gov|hon|inc|ind|intl|jan|jr|jul|jun|kan|ky|lt|ltd|maj|mar|md|messrs"
    "|mo|mon|mr|mrs|ms|mt|natl|neb|nev|nov|oct|ph|plc|prof|pvt|rd|rep|rev|rt|sen|sep|sept|seq|sgt|sq|sr|st|ste|sys"
    "|tel|thu|thurs|tue|tues|univ|va|vs|vt|wed|wis|wyo)|Ark|Az|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash"
)

# As in a lexer, the longest match wins, and the first among equals. Where a rule has a group, that is the token,
# and the rest of the match is only context.
_RULES = [
    re.compile(rule)
    for rule in (
        r"(?i:(can)not|(gon|wan)na|(got)ta|(lem|gim)me|('t)(?:is|was))",
        r"</?[A-Za-z][\w:.-]*/?>",
        rf"({_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*){_CLITIC}",
        r"([A-Za-z]*[A-MO-Za-mo-z])(?i:n't)",
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*",
        rf"(?i:'n'|'n\b|[ldj]'|y'(?={_LETTER})|'em|'[2-9]0s|'till?|'cause|ol'|somethin'|c'mon|e'er|li'l|s'mores)",
        rf"[A-HJ-XZn]'{_LETTER}{{2,}}",
        rf"{_LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{_LETTER}*",
        rf"(?:{_CLITIC}|(?i:n't))(?![A-Za-z])",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        rf"(?:{_ABBREVIATIONS}|[A-Za-z](?:\.[A-Za-z])*)\.",
        rf"{_PART}(?:[-_\u2010\u2011]{_PART})*",
        r"[A-Za-z0-9][A-Za-z0-9.,]*(?:-[A-Za-z0-9]+)+",
        rf"{_SLASHED_PART}(?:/{_SLASHED_PART}){{1,2}}",
        r"[A-Z]+(?:[+&][A-Z]+)+",
        rf"[#@]{_LETTER}{_ALNUM}*|[A-Z]+\$",
        r"[:;=]-?[()DPp\[\]](?![A-Za-z0-9])",
        r"[?!]+|\*+|_+|#+|@+|-+|\.{3,}|''|``|<<|>>",
        r".",
    )
]
_DROPPED = re.compile(r"""''?|``?|"|[.?!,:;]|-{1,4}|\.{3,}|[\u2010\u2011\U00010000-\U0010ffff]""")
_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"})
_SPELLINGS = str.maketrans(
    {
        "\u2019": "'",
        "\u00ad": "",
        **dict.fromkeys("\u2018\u201b\u2039\u203a", "`"),
        **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
        **dict.fromkeys("\u2013\u2014\u2015\u2026", " "),
        **{"\u00bc": " 1/4 ", "\u00bd": " 1/2 ", "\u00be": " 3/4 ", "\u20ac": " $ ", "\u00a3": " # "},
    }
)
# A lone letter keeps its full stop, as an initial, unless a sentence plainly ends there.
_SENTENCE_END = re.compile(r"\.(?<![^ ]..)(?=\s*$|\s+(?:A|An|The|Then|There|It|He|She|They|This|As|After|While)\s)")


def ptb_tokenize(caption: str) -> list[str]:
    """The words of a caption, as the metrics count them."""
    return [token for chunk in _SENTENCE_END.sub("", caption).split() for token in _tokens(chunk)]


@lru_cache(maxsize=2**16)
def _tokens(chunk: str) -> tuple[str, ...]:
    word = chunk.removesuffix(",")
    if word.isascii() and word.isalpha() and not _RULES[0].fullmatch(word):
        return (word.lower(),)
    text = unicodedata.normalize("NFC", chunk).translate(_SPELLINGS).replace("&amp;", "&").replace("&quot;", '"')
    tokens = []
    start = 0
    while start < len(text):
        match = max(filter(None, (rule.match(text, start) for rule in _RULES)), key=re.Match.end)
        token = match[match.lastindex or 0]
        start += len(token)
        if token != " " and token.isprintable() and not _DROPPED.fullmatch(token):
            tokens.append(token.lower().translate(_BRACKETS))
    return tuple(tokens)
