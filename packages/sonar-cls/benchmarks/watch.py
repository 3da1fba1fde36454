"""A classifier as a watch: what it calls unknown, and the passages that it finds in a simulated day."""

import argparse
import csv
import tempfile
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import sonar_cls
import soundfile
from sonar_cls.data.corpora import synthetic

BACKGROUNDS = {"soundscape", "wind", "windwaves", "rain", "hurricane"}
VESSELS = {"boat", "ship", "vessel", "odontoceteandship"}
RATE, FILE_SECONDS, PIECE = synthetic.SAMPLE_RATE, 300, synthetic.SECONDS
DAY = datetime(2024, 3, 1)


def other_sounds(data):
    """Kind -> files. The sites that the method was developed on are counted apart as well."""
    folder, kinds = data / "sanctsound-clips", defaultdict(list)
    labels = {row["file"]: row["label"] for row in csv.DictReader((folder / "events.csv").read_text().splitlines())}
    files = [row for row in csv.DictReader((folder / "files.csv").read_text().splitlines()) if row["rate"] == "16000"]
    developed_on = sorted({row["site"] for row in files})[::2]
    for row in files:
        label = labels[row["file"]]
        kind = (
            "backgrounds" if label in BACKGROUNDS else "other waters' vessels" if label in VESSELS else "animals, sonar"
        )
        kinds[kind].append(folder / "audio" / row["file"])
        kinds[f"{kind}, other sites"] += [folder / "audio" / row["file"]] * (row["site"] not in developed_on)
    return kinds | {"ESC-10": sorted(data.glob("esc10/*/*.ogg"))}


def unknown(data, work):
    sounds, answers = other_sounds(data), defaultdict(list)
    for fold in range(5):
        settings, run = (
            sonar_cls.TrainSettings(split=sonar_cls.SplitSettings(folds=5, fold=fold)),
            work / f"ships-{fold}",
        )
        if not run.exists():
            print(sonar_cls.train(data / "deepship-sample", run, settings)["auto"]["chosen"], flush=True)
        classifier = sonar_cls.Classifier(run)
        tested = [
            row["name"]
            for row in csv.DictReader((run / "split.csv").read_text().splitlines())
            if row["split"] == "test"
        ]
        kinds = sounds | {"held-out ships": [data / "deepship-sample" / name for name in tested]}
        labels = {file: classifier.predict(file).labels for file in {file for own in kinds.values() for file in own}}
        for kind, files in kinds.items():
            answers[kind] += [label for file in files for label in labels[file] if label != "no signal"]
        white = np.random.default_rng(100 + fold).normal(0, 0.05, 100 * RATE)
        answers["white noise"] += classifier.predict(white, sample_rate=RATE).labels
    for kind, own in answers.items():
        print(f"{kind}: {own.count('unknown') / len(own):.1%} of {len(own)} answers are unknown")


def coloured(random, samples, slope):
    shape = (np.fft.rfftfreq(samples, 1 / RATE).astype("f4") + 100) ** -slope
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(samples, "f4")) * shape)
    return noise / noise.std()


def simulate_day(folder, vessels, hours, random):
    """Vessels that no run has heard pass at 6 to 20 dB over a changing sea. Returns (middle, reach, class) of each.

    A vessel's sound is its pass at an even level, forwards and backwards, under the spreading of a straight track.
    """
    passes, truth, middle = sorted(vessels.glob("*/*/*.wav")), [], 900.0
    while middle < 3600 * hours - 900:
        truth.append((middle, random.uniform(40, 150), random.uniform(6, 20), passes[random.integers(len(passes))]))
        middle += random.uniform(1200, 3000)
    winds, slopes = random.normal(0, 2, hours + 1), random.uniform(0.6, 0.9, hours + 1)
    for start in range(0, 3600 * hours, FILE_SECONDS):
        if (name := folder / f"buoy_{DAY + timedelta(seconds=start):%Y%m%d_%H%M%S}.wav").exists():
            continue
        times, clock = start + np.arange(FILE_SECONDS * RATE) / RATE, np.arange(hours + 1) * 3600
        samples = coloured(random, len(times), np.interp(start, clock, slopes))
        for middle, reach, decibels, path in (each for each in truth if abs(each[0] - start) < 1800):
            sound = soundfile.read(path, dtype="f4")[0]
            sound /= np.interp(
                np.arange(len(sound)), (np.arange(PIECE) + 0.5) * RATE, sound.reshape(PIECE, -1).std(axis=1)
            )
            gain = 10 ** (decibels / 20) / np.hypot(1, (times[::RATE] - middle) / reach)
            samples += np.resize(np.r_[sound, sound[::-1]], len(times)) * gain.astype("f4").repeat(RATE)
        soundfile.write(name, 0.008 * 10 ** (np.interp(start, clock, winds) / 20) * samples, RATE)
    return [(middle, path.parts[-3]) for middle, _, _, path in truth]


def passages(work, hours, seed):
    if not (run := work / "vessels-run").exists():
        print(sonar_cls.train(synthetic.simulate_vessels(work / "vessels"), run)["auto"]["chosen"], flush=True)
    (day := work / f"day-{seed}").mkdir(exist_ok=True)
    others = synthetic.simulate_vessels(work / f"vessels-{seed}", seed=seed)
    truth = simulate_day(day, others, hours, np.random.default_rng(seed))
    result = sonar_cls.predict(run, day, work / f"day-{seed}.csv", overwrite=True)
    middles, rows_of, false = np.array([middle for middle, _ in truth]), defaultdict(list), 0
    for row in result.passages():
        start, end, closest = (
            (datetime.fromisoformat(row[name]) - DAY).total_seconds()
            for name in ("clock_time", "end_time", "closest_approach_time")
        )
        # A row belongs to the nearest vessel, so that a fragment of one counts against it.
        if abs(middles - closest).min() < 900:
            rows_of[int(abs(middles - closest).argmin())].append((start, end, closest, row["label"]))
        else:
            false += 1
    alone = {at: rows[0] for at, rows in rows_of.items() if len(rows) == 1}
    found = {at: row for at, row in alone.items() if row[0] <= middles[at] <= row[1]}
    print(result.as_text())
    print(
        f"Of {len(truth)} synthetic passages, {len(found)} are one row, {len(rows_of) - len(alone)} are several, "
        f"and {len(truth) - len(rows_of)} are missed. {false} rows are false. Of those found, "
        f"{sum(row[3] == truth[at][1] for at, row in found.items())} have the right class, and the closest approach is "
        f"off by a median of {np.median([abs(row[2] - middles[at]) for at, row in found.items()]):.0f} s."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds deepship-sample, sanctsound-clips and esc10")
    parser.add_argument("--hours", type=int, default=24, help="of the simulated day; 0 for none")
    parser.add_argument("--seed", type=int, default=3, help="the rules were developed on seeds 1 and 2")
    parser.add_argument("--work", type=Path, help="keeps the runs and the audio")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.data:
            unknown(arguments.data, arguments.work or Path(scratch))
        if arguments.hours:
            passages(arguments.work or Path(scratch), arguments.hours, arguments.seed)
