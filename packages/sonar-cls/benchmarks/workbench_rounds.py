"""How many calls the workbench's models find, round by round from five boxes. Published labels are the reviewer.

python workbench_rounds.py DATA WORK [--only SET ...] [--draws N]
"""

import argparse
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import sonar_cls
from sonar_cls.data.annotations.synthetic_calls import simulate_calls

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from workbench_client import bare_copy, served
from workbench_user import call_at

# Each one's folder, how its recordings' names start, and its class.
SETS = {
    "synthetic": None,
    "whales": ("right-whales", "", "upcall"),
    "finches": ("zebra-finch", "", "zebra_finch"),
    "stone-curlews": ("nbm-birds", "burhinus", "Burhinus oedicnemus"),
    "great tits": ("nbm-birds", "parus", "Parus major"),
}
ROUNDS = 3


def prepared(data, name, audio):
    """Fills `audio` with the bare recordings. Returns each one's calls."""
    if not SETS[name]:
        calls = bare_copy(simulate_calls(audio.with_name("tabled"), seconds=600, loudness=1.5, seed=2), audio)
        return {file: [call for call in own if call.label == "upsweep"] for file, own in calls.items()}
    (folder, prefix, label), calls = SETS[name], defaultdict(list)
    audio.mkdir(parents=True)
    for path in (data / folder / "audio").glob(f"{prefix}*"):
        (audio / path.name).write_bytes(path.read_bytes())
    for call in sonar_cls.read_annotations(data / folder / "events.csv"):
        if call.label == label and Path(call.path).name.startswith(prefix):
            calls[Path(call.path).name].append(call)
    return calls


def rounds(audio, project, calls, seed):
    """Each model's recall and precision."""

    def hit(name, start, end):
        call = call_at(calls.get(name, ()), start, end)
        return call and (name, call.start)

    with served(audio, project, backbone=None) as client:
        ids, draw = client.ids(), random.Random(seed)
        names = {id_: name for name, id_ in ids.items()}
        name = draw.choice(sorted(name for name in calls if len(calls[name]) >= 5))
        for call in draw.sample(calls[name], 5):
            client.mark(ids[name], call.start, call.end, low=call.low, high=call.high, label="call").raise_for_status()
        client.work("like")
        for model in range(1, ROUNDS + 1):
            for card in client.ask("queue", queue="doubtful" if model > 1 else "like")["cards"]:
                verdict = "accepted" if hit(names[card["recording"]], card["start"], card["end"]) else "rejected"
                sound = {key: card[key] for key in ("recording", "start", "end", "low", "high", "label", "score")}
                client.mark(**sound, kind="verdict", verdict=verdict, original_label="call").raise_for_status()
            client.work("learn")
            found = sonar_cls.read_annotations(project / "surveys" / f"model-{model}.csv")
            right = len({hit(Path(each.path).name, each.start, each.end) for each in found} - {None})
            yield right / sum(map(len, calls.values())), right / len(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds zebra-finch, nbm-birds and right-whales")
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.only:
        calls = prepared(arguments.data, name, audio := arguments.work / name / "audio")
        seeds = range(10, 10 + arguments.draws)
        scores = np.array([list(rounds(audio, audio.with_name(f"draw-{seed}"), calls, seed)) for seed in seeds])
        each = (f"{recall:.0%} found, {precision:.0%} right" for recall, precision in scores.mean(axis=0))
        print(f"{name}: {'; '.join(each)}. The worst draw ends with {scores[:, -1, 0].min():.0%} found.", flush=True)
