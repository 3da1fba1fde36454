import json
import os
import random
import subprocess
import sys

import pytest
import torch
from aac_caption import CaptionMetric, CaptionMetrics
from petl_methods.errors import InputError
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge


def sentence(seed):
    return " ".join(random.Random(seed).choices(["a", "dog", "barks", "café", "falls", "wind", "car", "hums"], k=6))


CANDIDATES = [sentence(clip) for clip in range(7)]
REFERENCES = [[sentence(100 * clip + 50 + turn) for turn in range(1 + clip % 3)] for clip in range(7)]


def expected(clips):
    theirs = {clip: REFERENCES[clip] for clip in clips}, {clip: [CANDIDATES[clip]] for clip in clips}
    return pytest.approx({"cider_d": Cider().compute_score(*theirs)[0], "rouge_l": Rouge().compute_score(*theirs)[0]})


def score(metric, batches):
    metric.reset()
    for batch in batches:
        metric([CANDIDATES[clip] for clip in batch], [REFERENCES[clip] for clip in batch], batch)
    return {name: value.item() for name, value in metric.compute().items()}


@pytest.mark.parametrize("batch_size", [1, 3, 7])
def test_the_score_is_the_whole_sets_at_any_batch_size_and_after_a_reset(batch_size):
    metric = CaptionMetrics("cider_d,rouge_l")
    assert score(metric, [[4, 5]]) == expected([4, 5])
    assert score(metric, torch.arange(7).flip(0).split(batch_size)) == expected(range(7))


def test_two_processes_count_each_clip_once_even_if_one_has_none(tmp_path):
    command = [sys.executable, __file__, tmp_path / "store"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=environment) for rank in "01"]
    try:
        for rank in ranks:
            assert json.loads(rank.communicate(timeout=200)[0].splitlines()[-1]) == [expected(range(7))] * 2
    finally:
        for rank in ranks:
            rank.kill()


def test_one_metric_gives_a_tensor_or_says_why_it_cannot():
    metric = CaptionMetric("CIDEr-D")
    metric.update(CANDIDATES[:1], REFERENCES[:1], [("test", "a.wav")])
    with pytest.raises(InputError, match="one clip"):
        metric.compute()
    metric.update(CANDIDATES[1:2], REFERENCES[1:2], [("validation", "a.wav")])
    assert metric.compute().item() == pytest.approx(expected([0, 1]).expected["cider_d"])


def test_a_metric_that_is_not_ready_is_known_when_its_class_is_made(caplog):
    with pytest.raises(InputError, match=r"spider is unavailable.*aac-caption fetch"):
        CaptionMetric("spider")
    metric = CaptionMetrics(["spider", "cider_d", "rouge_l"])
    assert list(metric.unavailable) == ["spider"]
    assert score(metric, [range(7)]) == expected(range(7))
    assert caplog.text.count("spider is unavailable") == 1


def test_clips_that_share_a_name_are_an_error_and_not_merged():
    metric = CaptionMetrics()
    metric.update(CANDIDATES[:2], REFERENCES[:2], ["a.wav", "a.wav"])
    with pytest.raises(InputError, match=r"both named 'a\.wav'"):
        metric.compute()


if __name__ == "__main__":
    store, rank = sys.argv[1], int(sys.argv[2])
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    metric = CaptionMetrics("cider_d,rouge_l")
    padded = list(torch.utils.data.DistributedSampler(CANDIDATES))
    print(json.dumps([score(metric, [padded[:1], padded[1:]]), score(metric, [range(7)] if rank else [])]))
    torch.distributed.destroy_process_group()
