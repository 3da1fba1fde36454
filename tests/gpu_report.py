"""Runs every GPU test and benchmark and both apps, and writes one Markdown report. `nox -s gpu` calls this.

It needs no installation: the packages are taken from this checkout.
"""

import argparse
import getpass
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TITLE = "# audio-petl on a GPU"
LIBRARIES = ["torch", "triton", "lightning", "transformers", "peft", "numpy", "soundfile", "soxr", "av", "jsonargparse"]
LIBRARIES += ["pytest", "hypothesis"]
# Every benchmark that has a CUDA mode is run. These are cut short.
SHORTER = {
    "speed.py": ["--repeats=3", "--no-compile"],
    "training_speed.py": ["--methods", "hpt", "lora", "--batch=32"],
    "caption_speed.py": ["--clips=16"],
}
MOST_LINES = 150
# In a process of its own, so that this one holds none of the GPU's memory.
PROBE = """
import json, torch
from petl_methods.experiment.training.cards import why_unseen, why_unusable
if not torch.cuda.is_available():
    raise SystemExit(why_unseen() or "torch sees no GPU.")
if reason := why_unusable():
    raise SystemExit(reason)
cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
print(json.dumps({
    "cards": [f"{each.name}, capability {each.major}.{each.minor}, {each.total_memory >> 20} MiB" for each in cards],
    "CUDA": torch.version.cuda,
    "cuDNN": torch.backends.cudnn.version(),
}))
"""


@dataclass
class Step:
    """The arguments of one Python process and, once it has run, what came of it."""

    name: str
    arguments: list[str]
    outcome: str = "not run"
    seconds: float = 0.0
    output: str = ""

    @property
    def passed(self):
        return self.outcome.startswith("passed")


def checks(backbone, work, gpus, device="cuda"):
    """The tests and the apps. They time nothing, so they can share the card."""
    pytest = ["-m", "pytest", "-m", "gpu", "-q", "-rs", "--tb=short", "-p", "no:cacheprovider"]
    steps = [
        Step(
            f"tests of {package.name}",
            [*pytest, "--continue-on-collection-errors", f"--basetemp={work / package.name}", str(package)],
        )
        for package in sorted(ROOT.glob("packages/*"))
    ]
    sonar = [str(ROOT / "apps" / "sonar_train.py"), f"--backbone={backbone}", "--patch_stride=14", "--epochs=3"]
    sonar.append(f"--hardware.accelerator={device}")
    # With any argument apps/caption_train.py is `train`, and the demo that it runs without one needs the backbone.
    demo = ["-c", "from aac_caption.cli import main; main()", "demo", f"--encoder={backbone}"]
    steps += [Step("the sonar app", [*sonar, "--out=sonar"]), Step("the caption app's demo", [*demo, "--out=demo"])]
    if gpus > 1:
        steps.append(Step("the sonar app on two GPUs", [*sonar, "--hardware.devices=2", "--out=sonar-on-two"]))
    return steps


def benchmarks():
    return [
        Step(f"benchmark {path.parents[1].name}/{path.stem}", [str(path), *SHORTER.get(path.name, [])])
        for path in sorted(ROOT.glob("packages/*/benchmarks/*.py"))
        if '"cuda"' in (source := path.read_text(encoding="utf-8")) and "__main__" in source
    ]


def environment():
    sources = [*map(str, sorted(ROOT.glob("packages/*/src"))), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(sources), "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


def _outcome(step, status):
    if status:
        return f"failed with status {status}"
    if "pytest" not in step.arguments:
        return "passed"
    summary = step.output.strip().rpartition("\n")[2]
    counts = ", ".join(re.findall(r"\d+ (?:passed|skipped)", summary))
    return f"passed ({counts})" if "passed" in counts else "failed: every test skipped"


def _stop(process):
    """With the processes that it started, which would keep the GPU."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run(steps, work, seconds, at_once=1):
    """Runs the steps in `work`, whatever comes of each, and stops those that are left after `seconds`."""
    waiting, running, deadline = list(steps), [], time.monotonic() + seconds

    def end(entry, unfinished):
        step, process, log, start = entry
        status = process.poll()
        if status is None:
            _stop(process)
        with log:
            log.seek(0)
            step.output, step.seconds = log.read().decode(errors="replace"), time.monotonic() - start
        step.outcome = unfinished if status is None else _outcome(step, status)
        running.remove(entry)
        print(f"{step.name}: {step.outcome} ({step.seconds:.0f} s)", flush=True)

    try:
        while (waiting or running) and time.monotonic() < deadline:
            if waiting and len(running) < at_once:
                step, log = waiting.pop(0), tempfile.TemporaryFile()  # noqa: SIM115
                process = subprocess.Popen(
                    [sys.executable, *step.arguments],
                    cwd=work,
                    env=environment() | {"AUDIOFEAT_CACHE": tempfile.mkdtemp(dir=work)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
                running.append((step, process, log, time.monotonic()))
            for entry in [entry for entry in running if entry[1].poll() is not None]:
                end(entry, "")
            time.sleep(0.05)
    finally:
        for entry in list(running):
            end(entry, "out of time" if time.monotonic() >= deadline else "interrupted")


def _answer(*command):
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True, timeout=20).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return "unknown"


def machine(work):
    """What the report says of the machine. Exits, with the reason, if it has no GPU that torch can use."""
    probe = subprocess.run([sys.executable, "-c", PROBE], cwd=work, env=environment(), capture_output=True, text=True)
    if probe.returncode:
        reason = probe.stderr.strip().rpartition("\n")[2]
        raise SystemExit(f"error: this needs an NVIDIA GPU that torch can use, so nothing was run: {reason}")
    facts = json.loads(probe.stdout.splitlines()[-1])
    for name, query in {"driver": "driver_version", "compute mode": "compute_mode"}.items():
        facts[name] = _answer("nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader").partition("\n")[0]
    facts["system"] = f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    facts |= {"Python": platform.python_version(), "commit": _answer("git", "describe", "--always", "--dirty")}
    installed = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    cupy = [name for name in installed if name.startswith("cupy")] or ["cupy"]
    return facts | {name: installed.get(name, "not installed") for name in [*LIBRARIES, *cupy]}


def anonymous(text, work):
    places = {work: "<work>", ROOT: "<checkout>", sys.prefix: "<python>", sys.base_prefix: "<python>", Path.home(): "~"}
    with suppress(ValueError):  # pytest gives paths from its working folder. On Windows they may be on another drive.
        relative = {os.path.relpath(place, work): name for place, name in places.items()}
        places |= {place: name for place, name in relative.items() if place.strip("./\\")}
    for place in sorted(places, key=lambda place: -len(str(place))):
        if Path(place).parent != Path(place):
            text = re.sub(rf"{re.escape(str(place))}(?![\w-])", places[place], text)
    text = re.sub(r"(/home/|/Users/|\w:\\+Users\\+)[^/\\\s]+", "~", text)
    names = {platform.node(): "<host>", platform.node().partition(".")[0]: "<host>"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "<user>"
    for name in filter(None, names):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
    return text


def _as_shown(output):
    """What a terminal would show, without the middle of a long output."""
    plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in plain.rstrip().split("\n")]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES // 3 : -2 * MOST_LINES // 3] = [f"... {len(lines) - MOST_LINES} lines left out ..."]
    return "\n".join(lines)


def report(facts, steps, work):
    failed = sum(not step.passed for step in steps)
    lines = [TITLE, "", f"{failed} of {len(steps)} steps did not pass." if failed else "Every step passed."]
    lines += ["The apps train on synthetic audio, so their scores say nothing of real recordings."]
    lines += ["", "| machine | |", "|---|---|"]
    for name, fact in facts.items():
        lines.append(f"| {name} | {'; '.join(fact) if isinstance(fact, list) else fact} |")
    lines += ["", "| step | outcome | seconds |", "|---|---|--:|"]
    lines += [f"| {step.name} | {step.outcome} | {step.seconds:.0f} |" for step in steps]
    for step in steps:
        shown = anonymous(f"$ python {subprocess.list2cmdline(step.arguments)}\n{_as_shown(step.output)}", work)
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
        lines += ["", f"## {step.name}: {step.outcome}", "", f"{fence}text", shown, fence]
    return "\n".join(lines) + "\n"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"), help="an earlier report there is replaced")
    parser.add_argument("--offline", action="store_true", help="give the apps a generated backbone")
    parser.add_argument("--minutes", type=float, default=9.5, help="the time for everything")
    options = parser.parse_args(arguments)
    deadline, out = time.monotonic() + 60 * options.minutes, options.out
    if out.exists() and not (out.is_file() and out.read_bytes().startswith(TITLE.encode())):
        parser.error(f"{out} exists and is not such a report. Choose another --out.")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        parser.error(f"{out.parent} is not a folder that can be written to. Choose another --out.")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        work = Path(folder).resolve()
        facts, backbone, first = machine(work), "facebook/dinov2-small", []
        facts["the apps' backbone"] = "generated, with random weights" if options.offline else backbone
        if options.offline:
            backbone = work / "backbone"
            code = "from audiofeat.testing import write_tiny_backbone; write_tiny_backbone('backbone', width=384)"
            first = [Step("generating a backbone", ["-c", code])]
        shared, timed = checks(backbone, work, len(facts["cards"])), benchmarks()
        at_once = 1 if "Exclusive" in facts["compute mode"] else max(2, (os.cpu_count() or 1) // 2)
        try:
            with suppress(KeyboardInterrupt):
                run(first, work, (deadline - time.monotonic()) / 4)
                run(shared, work, (deadline - time.monotonic()) / 2, at_once)
                for done, step in enumerate(timed):
                    run([step], work, (deadline - time.monotonic()) / (len(timed) - done))
        finally:
            steps = [*first, *shared, *timed]
            out.write_text(report(facts, steps, work), encoding="utf-8")
    print(f"The report is in {out}.")
    return int(not all(step.passed for step in steps))


if __name__ == "__main__":
    sys.exit(main())
