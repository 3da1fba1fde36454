"""How soon the workbench's screens appear in Chromium, on synthetic noise with made-up detections.

python workbench_speed.py WORK [--recordings 10000] [--hours 10]

WORK keeps the audio, about 1 GB, for the next time.
Each line has the seconds that passed, and the CPU seconds of the server and of the browser.
"""

import argparse
import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import soundfile
from sonar_cls.results.counts.detections import Detections, Recording
from sonar_cls.workbench.catalogue import catalogue_of
from sonar_cls.workbench.finds import save_finds
from sonar_cls.workbench.project import Options, Project

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsing import chromium
from workbench_client import commanded
from workbench_user import User

EXAMPLE = Path(__file__).parents[3] / "tests/stored/0.3-workbench/project"
RECORDERS, DETECTIONS_EACH, SECONDS, VERDICTS, LONG_RATE = 20, 100, 120, 1000, 16_000


def write_audio(folder: Path, recordings: int, hours: int) -> None:
    random = np.random.default_rng(0)
    (folder / "partial").mkdir(parents=True, exist_ok=True)
    for number in range(recordings - 1):
        began = datetime(2024, 1, 1) + timedelta(hours=8 * (number // RECORDERS))
        path = folder / f"partial/SITE{number % RECORDERS:02}_{began:%Y%m%d_%H%M%S}.wav"
        soundfile.write(path, random.integers(-9000, 9000, SECONDS * 200, np.int16), 200, "PCM_U8")
    with soundfile.SoundFile(folder / "partial/LONG_20240101_000000.flac", "w", LONG_RATE, 1) as file:
        for _ in range(60 * hours):
            file.write(random.integers(-300, 300, 60 * LONG_RATE, np.int16))
    (folder / "partial").rename(folder / "audio")


def write_project(folder: Path) -> None:
    """With the stored example's run, as if that had found the detections."""
    shutil.rmtree(folder / "project", ignore_errors=True)
    project, random = Project.opened(folder / "project", folder / "audio", Options()), np.random.default_rng(0)
    began = time.process_time()
    listed = list(catalogue_of(project, False).values())
    print(f"Listing {len(listed):,} recordings for the first time took {time.process_time() - began:.1f} CPU s.")
    for name in ("models", ".lessons"):
        shutil.copytree(EXAMPLE / name, project.folder / name)
    owners = np.repeat(np.arange(len(listed)), DETECTIONS_EACH)
    starts = random.random(len(owners)) * (np.array([each.seconds for each in listed])[owners] - 1)
    recordings = [Recording(str(each.path), each.recorder, each.clock, each.seconds / 3600) for each in listed]
    labels, scores = random.integers(0, 2, len(owners)), random.uniform(0.3, 1, len(owners))
    found = Detections(recordings, ["upsweep", "warble"], owners, starts, starts + 1, labels, scores)
    save_finds(project.finds(1), found, {str(each.path): each.id for each in listed}, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recordings", type=int, default=10_000)
    parser.add_argument("--hours", type=int, default=10)
    arguments = parser.parse_args()
    work, length = arguments.work.resolve(), 3600 * arguments.hours
    if not (work / "audio").exists():
        write_audio(work, arguments.recordings, arguments.hours)
    write_project(work)

    with commanded(work / "audio", "--out", work / "project") as (process, client), chromium() as browser:
        server, tab = psutil.Process(process.pid), browser.new_page(viewport={"width": 1440, "height": 860})
        user, long = User(tab), client.ask("recordings", name="LONG")["recordings"][0]["id"]
        print(f"Starting took {sum(server.cpu_times()[:2]):.1f} CPU s.")

        def cpu_seconds() -> np.ndarray:
            browsers = [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
            return np.array([sum(sum(each.cpu_times()[:2]) for each in own) for own in ([server], browsers)])

        def timed(name: str, act: Callable[[], object]) -> None:
            spent, began = cpu_seconds(), time.perf_counter()
            act()
            print("{:6.2f} {:6.2f} {:6.2f} ".format(time.perf_counter() - began, *cpu_seconds() - spent), name)

        def show(address: str, selector: str) -> None:
            tab.evaluate(
                "(address) => { document.querySelector('main').replaceChildren(); location.hash = address }", address
            )
            user.until("(selector) => document.querySelector(selector) !== null", selector)

        def screens() -> None:
            timed("Recordings", partial(show, "/recordings?days=0", ".cell"))
            for queue in ("doubtful", "daily", "sample"):
                timed(f"Review, {queue}", partial(show, f"/review?queue={queue}", "article .sound > *"))
            timed("Model", partial(show, "/model", "h1"))
            timed("Counts", partial(show, "/counts", "h1.result"))
            timed("  and its plot", partial(user.until, "() => document.querySelector('.chart > *') !== null"))

        timed("the first page", lambda: (tab.goto(f"{client.address}/?token={client.token}"), user.sees("in all")))
        views = [{"span": span, "start": (length - span) * 0.61} for span in (10, 0.1, 60, 300, 1800, length)]
        views += [{"span": 60, "start": 5000, "high": 100}, {"span": 600, "start": 9000, "low": 7000, "high": 7050}]
        views += [{"span": span, "view": kind} for kind in ("lofar", "demon") for span in (300, length)]
        for view in views:
            address = f"/listen?id={long}&" + "&".join(f"{name}={value}" for name, value in view.items())
            timed(f"Listen, {json.dumps(view)}", partial(show, address, "canvas[data-ready=true]"))
            show("/review?queue=judged", ".empty")  # Which stops it from drawing more detail.
            while server.cpu_percent(0.1):
                pass
        screens()
        seconds = list[float]()
        for card in client.ask("queue", queue="sample", more=VERDICTS - 24)["cards"]:
            began, place = time.perf_counter(), {name: card[name] for name in ("recording", "start", "end", "label")}
            client.mark(
                **place, kind="verdict", verdict="accepted" if len(seconds) % 4 else "rejected"
            ).raise_for_status()
            seconds.append(1000 * (time.perf_counter() - began))
        usual, slow = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
        print(f"Saving {len(seconds):,} verdicts: median {usual:.1f} ms, and 99 in 100 within {slow:.0f} ms.")
        screens()
        print(
            f"The server holds {server.memory_info().rss / 1e6:,.0f} MB, and its idle worker "
            f"{sum(each.memory_info().rss for each in server.children()) / 1e6:,.0f} MB."
        )


if __name__ == "__main__":
    main()
