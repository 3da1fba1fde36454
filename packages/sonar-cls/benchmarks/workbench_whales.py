"""From the right whales' audio and five boxes to a count, in Chromium. The published annotations are the reviewer.

python workbench_whales.py WHALES WORK [--seed N] [--pictures]
"""

import argparse
import random
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil
import sonar_cls
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from workbench_user import User, call_at


def worker_seconds() -> float:
    workers = (each for each in psutil.Process().children() if "sonar_cls.workbench.worker" in each.cmdline())
    return sum(sum(each.cpu_times()[:4]) for each in workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whales", type=Path)
    parser.add_argument("work", type=Path, help="a new folder for the project")
    parser.add_argument("--seed", type=int, default=0, help="which five calls are boxed")
    parser.add_argument("--pictures", action="store_true", help="save a screenshot of each step in WORK")
    arguments = parser.parse_args()
    calls = defaultdict(list)
    for call in sonar_cls.read_annotations(arguments.whales / "events.csv"):
        calls[Path(call.path or "").name].append(call)

    def is_call(name: str, start: float, end: float) -> bool:
        return call_at(calls[name], start, end) is not None

    with (
        sonar_cls.open_workbench(arguments.whales / "audio", arguments.work, port=0) as bench,
        sync_playwright() as browsers,
    ):
        tab = browsers.chromium.launch(executable_path="/usr/bin/chromium").new_page(
            viewport={"width": 1440, "height": 860}
        )
        tab.on("pageerror", lambda error: print("script error:", error))
        user = User(tab, patience=150)

        def picture(name: str) -> None:
            if arguments.pictures:
                time.sleep(2)
                tab.screenshot(path=arguments.work / f"{name}.png", full_page=name in ("model", "counts"))

        tab.goto(bench.url)
        name = max(calls, key=lambda name: len(calls[name]))
        user.press(name)
        for turn, call in enumerate(random.Random(arguments.seed).sample(calls[name], 5)):
            user.box(call, None if turn else "upcall")
        picture("boxes")
        user.press("Find more like them")
        for model in (1, 2, 3):
            verdicts = user.judge(is_call)
            picture("review")
            began, spent = time.perf_counter(), worker_seconds()
            user.learn(model)
            wall, cpu = time.perf_counter() - began, worker_seconds() - spent
            print(f"Round {model}: accepted {sum(verdicts)} of {len(verdicts)}; Learn: {wall:.1f} s, {cpu:.1f} CPU s.")
            print(" ", user.text("h1"), user.text("p.result"))
            picture("model")
            user.press("Judge the doubtful" if model < 3 else "Count")
        user.sees("detection", "h1.result")
        print("Before a sample:", user.text("h1.result"))
        user.press("Judge the random sample")
        verdicts = user.judge(is_call)
        user.press("See the count")
        user.sees("detection", "h1.result")
        print(f"After a sample of {len(verdicts)}:", user.text("h1.result"))
        picture("counts")
        for screen in ("Recordings", "Listen"):
            user.go(screen)
            picture(screen.lower())

    events = arguments.work / "surveys" / "model-3.csv"
    true = sum(is_call(Path(e.path or "").name, e.start, e.end) for e in sonar_cls.read_annotations(events))
    print(f"By the annotations, {true} of the detections are true, of {sum(map(len, calls.values()))} calls in all.")
    print("From the command line:", sonar_cls.count(events, arguments.work).summary())


if __name__ == "__main__":
    main()
