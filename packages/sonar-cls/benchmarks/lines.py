"""`sonar-cls lines` on synthetic audio at 32 kHz. Name the parts to run:

accuracy  tonals and rates within a bin, by signal level, and on the vessels of `simulate_vessels` (a minute)
noise     false alarms in ten hours of white noise and an hour of each other sea (two minutes)
speed     the whole command's CPU time and peak memory on one core, pictures included (Linux; half a minute)
pictures  draws those of the docs again
"""

import copy
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import sonar_cls
import soundfile
from sonar_cls.acoustics.findings import lines_of
from sonar_cls.acoustics.stretches import SECONDS, Stretch
from sonar_cls.data.corpora import synthetic
from sonar_cls.pages.lofar_demon import ship_picture

PACKAGE = Path(__file__).parents[1]
sys.path.append(str(PACKAGE / "tests"))
from vessel_passes import SEAS, Vessel, passing, sea  # noqa: E402

RATE, VESSELS = 32_000, 100
# The tests and the choice of constants used other seeds.
SEED = 9000
TONAL_BIN, RATE_BIN = 0.5, 0.1
FREIGHTER = Vessel(shaft=2.4, blades=5, firing=37, pumps=(412, 688), speed=7, metres=250, closest=130)


def is_found(lines, kind, hz):
    return any(
        line.kind == kind and abs(line.hz - hz) <= (TONAL_BIN if kind == "tonal" else RATE_BIN) for line in lines
    )


def accuracy():
    random = np.random.default_rng(SEED)
    for tonal_db, cavitation_db in ((4, -12), (5, -10), (6, -8), (7, -6), (30, 10)):
        tonals, shafts, blades, wrong = [], [], [], 0
        for _ in range(VESSELS):
            vessel = Vessel.drawn(random)
            lines = lines_of(Stretch(passing(vessel, random, SECONDS, RATE, tonal_db, cavitation_db), RATE))
            shift = vessel.doppler(0, SECONDS)
            tonals += [is_found(lines, "tonal", hz * shift) for hz in vessel.tonals]
            shafts.append(is_found(lines, "shaft", vessel.shaft * shift))
            blades.append(is_found(lines, "blade", vessel.shaft * vessel.blades * shift))
            wrong += len(lines) - sum(tonals[-len(vessel.tonals) :]) - shafts[-1] - blades[-1]
        print(
            f"tonals at {tonal_db} dB: {np.mean(tonals):.1%}; cavitation at {cavitation_db} dB: "
            f"shaft {np.mean(shafts):.0%}, blade {np.mean(blades):.0%}; {wrong} wrong lines"
        )
    _shipped_vessels()


def _shipped_vessels():
    """Their truth is read from the simulator's first three draws for each pass."""
    tonals, blades, simulate = [], [], synthetic._pass_by

    def judged(machinery, harmonics, random):
        twin, samples = copy.deepcopy(random), simulate(machinery, harmonics, random)
        throttle, closest, scale = twin.uniform(0.94, 1.06), twin.uniform(2, 8), twin.uniform(5, 12)
        before, after = np.hypot(scale, [closest, synthetic.SECONDS - closest])
        shift = throttle * (1 - 0.005 * (after - before) / synthetic.SECONDS)
        lines = lines_of(Stretch(samples, synthetic.SAMPLE_RATE))
        firing = machinery.firing_rate * shift * np.arange(1, len(harmonics) + 1)
        tonals.extend(is_found(lines, "tonal", hz) for hz in firing[firing < 1000])
        blades.append(is_found(lines, "blade", machinery.blade_rate * shift))
        return samples

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(synthetic, "_pass_by", judged):
        synthetic.simulate_vessels(folder, seed=SEED)
    print(
        f"simulate_vessels: {np.mean(tonals):.1%} of {len(tonals)} tonals, {sum(blades)} of {len(blades)} blade rates"
    )


def noise():
    """Ten hours cannot show a rate of one in a hundred hours, so a looser limit is checked too."""
    random, loose = np.random.default_rng(SEED + 1), 20
    for kind in SEAS:
        hours, false, loosely = 10 if kind == "white" else 1, 0, 0
        for _ in range(hours * 3600 // SECONDS):
            stretch = Stretch(sea(kind, random, SECONDS, RATE), RATE)
            false, loosely = false + len(lines_of(stretch)), loosely + bool(lines_of(stretch, loose))
        print(f"{kind}: {false} lines in {hours} h; with a limit of {loose} an hour, {loosely / hours:g} an hour")


def speed():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    random = np.random.default_rng(SEED + 2)
    minute = np.concatenate([passing(Vessel.drawn(random), random, SECONDS, RATE, 20, 5) for _ in range(3)])
    with tempfile.TemporaryDirectory() as folder:
        for minutes in (1, 10, 60):
            with soundfile.SoundFile(audio := Path(folder, f"{minutes}.wav"), "w", RATE, 1) as file:
                for _ in range(minutes):
                    file.write(minute)
            # A child's peak, as the system counts it, starts from its parent's size, so it reads its own.
            code = "from sonar_cls.cli import main; main(); print(open('/proc/self/status').read().split('VmHWM:')[1])"
            command = [sys.executable, "-c", code, "lines", audio, "--out", audio.with_suffix(".csv")]
            before, started = os.times(), time.perf_counter()
            said = subprocess.check_output(command, text=True, env=os.environ | {"AUDIOFEAT_CACHE": folder})
            wall, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
            peak = int(said.partition(" kB")[0].split()[-1]) / 1024
            print(f"{minutes} min: {cpu:.2f} CPU s, {60 * minutes / cpu:.0f}x real time; {wall:.2f} s; {peak:.0f} MB")
        started = time.process_time()
        print(f"a card of the hour: {len(ship_picture(audio)):,} bytes in {time.process_time() - started:.2f} CPU s")


def pictures():
    with tempfile.TemporaryDirectory() as folder:
        sound = passing(FREIGHTER, np.random.default_rng(SEED), 240, 16_000, 20, 8, fades=True)
        soundfile.write(audio := Path(folder, "simulated-freighter.wav"), sound, 16_000)
        sonar_cls.lines(audio, Path(folder, "lines.csv"))
        shutil.copy(Path(folder, "lines_annotations", f"{audio.stem}.png"), PACKAGE.parents[1] / "docs/lines.png")
        (PACKAGE.parents[1] / "docs/lines-card.png").write_bytes(ship_picture(audio, 100, 160))


PARTS = {part.__name__: part for part in (accuracy, noise, speed, pictures)}
if not sys.argv[1:] or set(sys.argv[1:]) - set(PARTS):
    sys.exit(__doc__)
for name in sys.argv[1:]:
    PARTS[name]()
