"""The runner of `nox -s gpu` and its report, with steps that need no GPU."""

import getpass
import json
import sys
import time
from pathlib import Path

import gpu_report
import pytest
from aac_caption.cli import main as caption_command
from gpu_report import ROOT, Step
from sonar_cls.cli import main as sonar_command

CARD = {"cards": ["Made-up card, capability 9.0, 1024 MiB"], "CUDA": "13.0"}


def python(name, code):
    return Step(name, ["-c", code])


@pytest.fixture
def with_steps(monkeypatch, tmp_path):
    """Runs the whole script on a made-up card, and returns its status and its report."""

    def run(checks, benchmarks, *arguments):
        monkeypatch.setattr(gpu_report, "PROBE", f"print({json.dumps(CARD)!r})")
        monkeypatch.setattr(gpu_report, "checks", lambda *_: checks)
        monkeypatch.setattr(gpu_report, "benchmarks", lambda: benchmarks)
        status = gpu_report.main([f"--out={tmp_path / 'report.md'}", *arguments])
        return status, (tmp_path / "report.md").read_text(encoding="utf-8")

    return run


def test_without_a_gpu_it_says_so_and_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(SystemExit, match=r"needs an NVIDIA GPU.*torch sees no GPU"):
        gpu_report.main([f"--out={tmp_path / 'report.md'}"])
    assert list(tmp_path.iterdir()) == []


def test_it_goes_on_past_a_failure_and_reports_every_step(with_steps):
    checks = [python("broken", "print('so far'); raise SystemExit(3)"), python("good", "print(6 * 7)")]
    status, report = with_steps(checks, [python("timed", "print('```', 2 ** 10)")])
    assert status == 1
    for expected in ("1 of 3 steps did not pass", "| broken | failed with status 3 |", "| good | passed |", "\n42\n"):
        assert expected in report
    assert "Made-up card" in report
    assert f"| pytest | {pytest.__version__} |" in report
    assert "\n``` 1024\n````\n" in report
    status, report = with_steps([python("good", "")], [])
    assert (status, "Every step passed" in report) == (0, True)


def test_a_file_that_is_no_report_is_left_alone(with_steps, tmp_path):
    (tmp_path / "report.md").write_text("my notes")
    with pytest.raises(SystemExit):
        with_steps([], [])
    assert (tmp_path / "report.md").read_text() == "my notes"


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_step_that_hangs_is_stopped_with_its_children_and_keeps_its_output(tmp_path):
    import fcntl

    code = "import fcntl, os, time; fcntl.flock(f := open('held', 'w'), fcntl.LOCK_EX); os.fork(); print('up'); "
    hung, late = python("hung", code + "time.sleep(60)"), python("late", "")
    gpu_report.run([hung, late], tmp_path, seconds=3)
    assert (hung.outcome, hung.output.count("up"), late.outcome) == ("out of time", 2, "not run")
    start = time.monotonic()
    with (tmp_path / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # Free once both processes are gone.
    assert time.monotonic() - start < 30


def test_tests_that_all_skip_are_no_pass(tmp_path):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_a(): pytest.skip()\ndef test_b(): assert True\n")
    steps = [Step(name, ["-m", "pytest", "-q", "-k", name]) for name in ("test_a", "test_")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        gpu_report.run(steps, tmp_path, seconds=120, at_once=2)
    assert [step.outcome for step in steps] == ["failed: every test skipped", "passed (1 passed, 1 skipped)"]


def test_the_report_names_no_user_host_or_home(tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "jdoe")
    monkeypatch.setattr(Path, "home", lambda: Path("/nfs/people/jane"))
    monkeypatch.setattr("platform.node", lambda: "gpu17.lab.example")
    output = rf"/nfs/people/jane/a {ROOT}/b /tmp/torchinductor_jdoe gpu17:77 /home/joe/c C:\Users\Joe\d jdoes"
    report = gpu_report.report({}, [Step("a", [str(tmp_path / "e")], output=output)], tmp_path)
    assert r"~/a <checkout>/b /tmp/torchinductor_<user> <host>:77 ~/c ~\d jdoes" in report
    assert "$ python <work>" in report
    assert gpu_report.anonymous("1. ../../nfs/people/jane/a.py", Path("/tmp/work")) == "1. ~/a.py"


def test_a_long_output_keeps_its_ends_and_a_progress_bar_its_last_state(tmp_path):
    output = "".join(f"line {number}\r\n" for number in range(1000)) + "10%\r\x1b[32m100%\x1b[0m\n"
    report = gpu_report.report({}, [Step("a", [], output=output)], tmp_path)
    assert "line 49\n... 851 lines left out ...\nline 901\n" in report
    assert "line 999\n100%\n" in report


def test_every_package_has_gpu_tests_and_every_test_that_needs_cuda_is_marked():
    for package in ROOT.glob("packages/*"):
        sources = {path: path.read_text(encoding="utf-8") for path in package.glob("tests/**/*.py")}
        assert any("mark.gpu" in source for source in sources.values()), package.name
        for path, source in sources.items():
            assert "skipif(not torch.cuda.is_available()" not in source or "mark.gpu" in source, path


def test_the_steps_give_options_that_exist(tmp_path, capsys):
    timed = {Path(step.arguments[0]).name: step for step in gpu_report.benchmarks()}
    for name, options in gpu_report.SHORTER.items():
        source = Path(timed[name].arguments[0]).read_text(encoding="utf-8")
        assert all(f'"{option.partition("=")[0]}"' in source for option in options if option.startswith("--"))
    *_, sonar, demo, on_two = gpu_report.checks("backbone", tmp_path, gpus=2)
    for main, arguments in [
        (sonar_command, ["train", *sonar.arguments[1:]]),
        (sonar_command, ["train", *on_two.arguments[1:]]),
        (caption_command, demo.arguments[2:]),
    ]:
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, "--print_config"])
        assert ": backbone" in capsys.readouterr().out
