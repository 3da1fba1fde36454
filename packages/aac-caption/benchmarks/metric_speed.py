"""BLEU, ROUGE-L and CIDEr-D against pycocoevalcap, tokenizing included, and at ten times the clips.

Usage: python metric_speed.py CANDIDATES.csv REFERENCES.csv

Method: CPU time of this process and its children (pycocoevalcap tokenizes in Java), the contenders interleaved,
the median of five rounds. Our cache of tokens is emptied before each. The larger set is synthetic: ten copies,
each with its words renamed, so that it has ten times the vocabulary and repeats nothing.
Fails unless we are 3 times as fast, and ten times the clips take at most 15 times as long.
"""

import os
import re
import statistics
import sys
import time

from aac_caption import read_corpus, score_captions
from aac_caption.corpora.candidates import read_candidates
from aac_caption.metrics import ptb
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

ROUNDS = 5


def ours(candidates, references):
    ptb._tokens.cache_clear()
    return list(score_captions(candidates, references, "bleu,rouge_l,cider_d").corpus.values())


def tokenized_in_java(clips):
    return PTBTokenizer().tokenize({index: [{"caption": text} for text in clip] for index, clip in enumerate(clips)})


def their_metrics(references, candidates):
    bleus, _ = Bleu(4).compute_score(references, candidates, verbose=0)
    return [*bleus, *(metric.compute_score(references, candidates)[0] for metric in (Rouge(), Cider()))]


def theirs(candidates, references):
    return their_metrics(tokenized_in_java(references), tokenized_in_java([text] for text in candidates))


def cpu_seconds():
    return time.process_time() + os.times().children_user + os.times().children_system


def renamed(text, copy):
    return re.sub("[A-Za-z]+", rf"\g<0>q{copy}", text)


def main(candidates_file, references_file):
    clips = read_corpus(references_file, audio=False)
    by_name = read_candidates(candidates_file, clips)
    candidates, references = [by_name[clip.name] for clip in clips], [clip.captions for clip in clips]
    more_candidates = [renamed(text, copy) for copy in "abcdefghij" for text in candidates]
    more_references = [[renamed(text, copy) for text in clip] for copy in "abcdefghij" for clip in references]
    tokenized = tokenized_in_java(references), tokenized_in_java([text] for text in candidates)
    pairs = zip(ours(candidates, references), their_metrics(*tokenized), strict=True)
    if max(abs(first - second) for first, second in pairs) > 1e-9:
        sys.exit("The scores differ, so the times mean nothing.")

    contenders = {
        "ours": lambda: ours(candidates, references),
        "pycocoevalcap": lambda: theirs(candidates, references),
        "pycocoevalcap, already tokenized": lambda: their_metrics(*tokenized),
        "ours, 10x the clips": lambda: ours(more_candidates, more_references),
    }
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            start = cpu_seconds()
            contender()
            times[name].append(cpu_seconds() - start)
    median = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(f"{len(clips):,} clips")
    for name, seconds in median.items():
        print(f"{name:34}{seconds:7.3f} s {seconds / median['ours']:6.1f}x")
    if median["pycocoevalcap"] < 3 * median["ours"] or median["ours, 10x the clips"] > 15 * median["ours"]:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
