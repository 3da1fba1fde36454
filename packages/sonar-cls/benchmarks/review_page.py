"""The review page of 10,000 detections in synthetic audio: CPU time to make it, its size, and Chromium's time on it."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from petl_methods.experiment.files import write_table
from playwright.sync_api import sync_playwright
from sonar_cls import review

DETECTIONS, RECORDING_SECONDS, KEYS = 10_000, 600, 20
# Sample rate, an event's seconds and its band. Noise is the hardest sound to compress.
CASES = {"1 s calls at 50 to 250 Hz": (2000, 1, (50, 250)), "3 s windows at 48 kHz, no band": (48_000, 3, (None, None))}


def write_detections(folder: Path, rate: int, seconds: float, band: tuple[float | None, float | None]) -> Path:
    random = np.random.default_rng(0)
    soundfile.write(folder / "noise.flac", random.normal(0, 0.1, rate * RECORDING_SECONDS), rate)
    starts = random.uniform(0, RECORDING_SECONDS - seconds, DETECTIONS).tolist()
    rows = [("noise.flac", at, at + seconds, f"class {random.integers(5)}", random.random(), *band) for at in starts]
    write_table(folder / "events.csv", ["path", "start", "end", "label", "score", "low_hz", "high_hz"], rows)
    return folder / "events.csv"


def browser_seconds(page: Path) -> tuple[float, float, float]:
    """CPU time of the tab's main thread to open the page, to take one decision, and to sort."""
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent() -> float:
            tab.evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        tab.goto(page.as_uri(), timeout=300_000)
        opened = spent()
        for _ in range(KEYS):
            tab.keyboard.press("a")
            decided = spent()
        tab.select_option("#sort", "doubt")
        return opened, (decided - opened) / KEYS, spent() - decided


def main() -> None:
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            events, began = write_detections(Path(folder), *case), time.process_time()
            page = review(events, Path(folder, "review.html"))
            made, size = time.process_time() - began, page.stat().st_size / 1e6
            opening, deciding, sorting = browser_seconds(page)
            print(
                f"{name} (synthetic): made in {made:.0f} s, {size:.0f} MB; opens in {opening:.1f} s, "
                f"{1000 * deciding:.0f} ms a decision, {1000 * sorting:.0f} ms to sort",
                flush=True,
            )


if __name__ == "__main__":
    main()
