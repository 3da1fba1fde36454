"""The manual's commands and examples, run page by page on tiny stand-ins.

histlayer's and petl-methods's are run by those packages' own tests, and the installs by test_installs.py.
"""

import re
import runpy
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import aac_caption
import lightning  # noqa: F401  (imported within a test, it would log to that test's stderr for good)
import pytest
import sonar_cls
import yaml
from aac_caption import cli as caption_cli
from petl_methods.experiment.files import write_table
from petl_methods.experiment.study.plans import read_plan
from sonar_cls import cli as sonar_cli
from sonar_cls.data.corpora import read_corpus
from sonar_cls.study.trials import trials_of
from stand_ins import ROOT, write_stand_ins

_PATTERNS = ("README.md", "docs/**/*.md", "packages/*/README.md", "packages/*/docs/*.md")
PAGES = [path.relative_to(ROOT).as_posix() for pattern in _PATTERNS for path in sorted(ROOT.glob(pattern))]
PAGES = [page for page in PAGES if not page.startswith(("packages/histlayer", "packages/petl-methods"))]
PROGRAMS = {"sonar-cls": sonar_cli.main, "aac-caption": caption_cli.main}
# Runs that a page takes the reader to have made already.
_DETECTOR = "sonar-cls train annotated --task detect --method linear --out runs/calls"
EARLIER = {
    "docs/surveys.md": [_DETECTOR],
}
# Pages on which the reader judges a sample in a browser.
REVIEWED = ("docs/counting.md", "docs/tutorials/detect.md")
FEW_SCENES = 48


class StudyStartedError(Exception):
    """The plan, its settings and the data have all been accepted."""


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    ours = (
        re.fullmatch(r"(?:uv run |torchrun .*? |srun .*? )?((?:sonar-cls|aac-caption|apps/).*)", line) for line in lines
    )
    return [match[1] for match in ours if match]


def run(command):
    program, *arguments = shlex.split(command.replace("scenes-480", f"scenes-{FEW_SCENES}"), comments=True)
    if not arguments:
        return  # test_installs.py runs the default jobs.
    if arguments[0] in ("fetch", "open") or "--hardware.devices" in arguments:
        arguments.append("--print_config")  # These need the network, GPUs or a person, so only their flags are checked.
    elif arguments[0] == "demo":
        arguments.append(f"--scenes={FEW_SCENES}")
    elif program not in PROGRAMS or arguments[0] in ("train", "adapt"):
        # Backbones this small would leave "auto" the budget to try every tuning.
        arguments += ["--epochs=1", *(["--budget_minutes=0.0001"] if "sonar" in program else [])]
    try:
        if program in PROGRAMS:
            PROGRAMS[program](arguments)
        else:
            with mock.patch.object(sys, "argv", [program, *arguments]):
                runpy.run_path(program, run_name="__main__")
    except StudyStartedError:
        assert arguments[0] == "study"
    except SystemExit as end:
        if end.code:
            pytest.fail(f"{command} ended with status {end.code}")


def accept_the_sample(table):
    rows = [(each.path, each.start, each.end, each.label, "accepted") for each in sonar_cls.sample(table, 5)]
    write_table("review-decisions.csv", ["path", "start", "end", "label", "decision"], rows)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.setenv("AUDIOFEAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AAC_CAPTION_TOOLS", str(tmp_path_factory.mktemp("tools")))
        # A study would train dozens of models; the packages' own tests run small ones to the end.
        for module in ("sonar_cls.study.running", "aac_caption.study.running"):
            patch.setattr(f"{module}.run_jobs", mock.Mock(side_effect=StudyStartedError))
        write_stand_ins()
        Path("my-study.yaml").write_text(blocks("docs/studies.md", "yaml")[0])
        yield folder


@pytest.fixture(autouse=True)
def _in_a_copy(stand_ins, tmp_path):
    with chdir(shutil.copytree(stand_ins, tmp_path / "work")):
        yield


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) or blocks(page, "python")])
def test_a_pages_commands_and_python_run_in_order(page, capsys, monkeypatch):
    for folder in re.findall(r"(?m)^export AUDIOFEAT_CACHE=(\S+)", "".join(blocks(page, "sh"))):
        monkeypatch.setenv("AUDIOFEAT_CACHE", folder)
    for command in [*EARLIER.get(page, []), *commands(page)]:
        run(command)
        if page in REVIEWED and "--sample" in command:
            accept_the_sample(command.split()[2])
    for example in blocks(page, "python"):
        exec(example, {})
    assert "Traceback" not in capsys.readouterr().err
    if page.startswith("docs/tutorials/"):
        to_open = re.findall(r"[Oo]pen\s+`([^`]+)`", (ROOT / page).read_text(encoding="utf-8"))
        assert to_open
        assert [name for name in to_open if not Path(name).is_file()] == []


def test_no_example_hides_in_an_indented_block():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)
        assert not re.search(r"(?m)^    +(uv run |sonar-cls|aac-caption|from |import )", prose), page


def test_a_wrong_example_fails():
    with pytest.raises(pytest.fail.Exception, match="status 2"):
        run("sonar-cls train DATA --no_such_flag 1")


def test_the_manuals_csvs_are_read_as_it_says():
    Path("manifest.csv").write_text(blocks("docs/your-own-data.md", "csv")[0])
    Path("clips").mkdir()
    for name in ("day1.wav", "day2.wav", "clips/0007.flac"):
        Path(name).touch()
    spans = {entry.vessel: (entry.start, entry.end) for entry in read_corpus("manifest.csv").entries}
    assert spans == {"Aurora": (0, 95.5), "Bison": (720, 870), "Skarv": (0, None)}

    Path("captions.csv").write_text(blocks("docs/caption-metrics.md", "csv")[0])
    clips = aac_caption.read_corpus("captions.csv", audio=False)
    assert [(clip.split, len(clip.captions)) for clip in clips] == [("train", 2), ("test", 1)]


@pytest.mark.parametrize(
    ("package", "page", "data", "runs"),
    [(sonar_cls, "docs/studies.md", "DATA", 3 * 7), (aac_caption, "docs/caption-reference.md", "CLOTHO", 1 + 3 * 3)],
)
def test_the_manuals_study_files_give_the_runs_that_it_describes(package, page, data, runs):
    Path("study.yaml").write_text(blocks(page, "yaml")[0].replace("rain,", "rain,dog,"))
    with pytest.raises(StudyStartedError):
        package.run_study("study.yaml", data, "out")
    jobs = sys.modules[package.run_study.__module__].run_jobs.call_args.args[0]
    assert len({job.run.path for job in jobs}) == runs


def test_the_classifying_examples_give_a_timeline_and_a_verdict(capsys):
    exec(blocks("docs/classifying.md", "python")[0], names := {})
    assert names["timeline"].starts.tolist() == [0, 1, 2, 3, 4, 5]
    Path("runs/small").rename("runs/first")
    capsys.readouterr()
    exec(blocks("packages/sonar-cls/README.md", "python")[0], {})
    assert capsys.readouterr().out.split()[0] in names["metrics"]["classes"]


def test_the_manuals_sweep_has_its_methods_and_learning_rates():
    cells = trials_of(read_plan(Path("my-study.yaml")), Path("out"), {})
    assert {cell.method for cell in cells} == set(yaml.safe_load(Path("my-study.yaml").read_text())["methods"])
    assert [cell.settings.learning_rate for cell in cells] == [1e-3, 1e-2, 3e-4, 1e-3, 3e-4, 1e-3, None]
