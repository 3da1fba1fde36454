import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from filelock import FileLock
from petl_methods.errors import InputError
from petl_methods.experiment.files import RunFolder, read_text, table_encoding
from petl_methods.experiment.study.grid import Job, run_jobs
from petl_methods.experiment.study.plans import read_plan


def pretend_to_train(run, ending):
    with (run.path.parent / "log").open("a") as log:
        log.write(f"{run.path.name}\n")
    time.sleep(0.1)
    if ending == "crash":
        os._exit(9)
    if ending == "error":
        raise InputError("no such data")
    with run.claimed({}, {}, {}):
        run.finish({})


def job(folder, name, ending="well", after=()):
    run = RunFolder(folder / name, "test")
    return Job(run, {}, partial(pretend_to_train, run, ending), tuple(each.run for each in after))


def test_workers_that_share_a_folder_run_each_job_once_and_in_dependency_order(tmp_path):
    first = job(tmp_path, "first")
    jobs = [job(tmp_path, "second", after=[first]), job(tmp_path, "bad", "error"), first, job(tmp_path, "other")]
    with ThreadPoolExecutor(3) as workers:
        outcomes = list(workers.map(run_jobs, [jobs] * 3))
    log = (tmp_path / "log").read_text().split()
    assert sorted(log) == ["bad", "first", "other", "second"]
    assert log.index("first") < log.index("second")
    assert outcomes == [{tmp_path / "bad": "no such data"}] * 3


def test_a_crash_fails_its_job_and_what_continues_it_and_is_tried_again_later(tmp_path):
    crash = job(tmp_path, "a", "crash")
    failures = run_jobs([crash, job(tmp_path, "b", after=[crash]), job(tmp_path, "c")])
    assert [path.name for path in failures] == ["a", "b"]
    assert "killed" in failures[tmp_path / "a"]
    assert run_jobs([job(tmp_path, name) for name in "abc"]) == {}
    assert (tmp_path / "log").read_text().split() == ["a", "c", "a", "b"]


STUDY_THAT_HANGS = """
import time
from pathlib import Path
from petl_methods.experiment.study.grid import Job, run_jobs
from petl_methods.experiment.files.runs import RunFolder

run = RunFolder(Path("run"), "test")

def train():
    with run.claimed({}, {}, {}):
        print("training", flush=True)
        time.sleep(120)

if __name__ == "__main__":
    run_jobs([Job(run, {}, train)])
"""


def test_a_killed_study_takes_its_run_with_it_and_frees_the_folder(tmp_path):
    (tmp_path / "study.py").write_text(STUDY_THAT_HANGS)
    with subprocess.Popen([sys.executable, "study.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as study:
        assert study.stdout.readline() == "training\n"
        study.kill()
    with FileLock(tmp_path / "run" / ".lock", timeout=60) as lock:
        assert lock.is_locked


def test_a_script_with_no_main_guard_fails_at_once_and_says_why(tmp_path):
    (tmp_path / "study.py").write_text(STUDY_THAT_HANGS.replace('__name__ == "__main__"', "True"))
    ended = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert 'under `if __name__ == "__main__":`' in ended.stderr.splitlines()[-1]


def read_a_table(run, table):
    with run.claimed({}, {}, {}):
        run.finish({"text": read_text(table)})


def test_each_study_hands_its_own_encoding_to_its_processes(tmp_path):
    (tmp_path / "table.csv").write_bytes("Паром".encode("cp1251"))
    for encoding, text in (("cp1251", "Паром"), (None, "Ïàðîì")):
        run = RunFolder(tmp_path / str(encoding), "test")
        with table_encoding(encoding):
            run_jobs([Job(run, {}, partial(read_a_table, run, tmp_path / "table.csv"))])
        assert run.metrics() == {"text": text}


def test_a_run_that_another_worker_finishes_with_other_settings_is_refused(tmp_path):
    run = RunFolder(tmp_path / "run", "test")
    with ThreadPoolExecutor(1) as worker:
        with FileLock(tmp_path / ".run.lock"), run.claimed({"epochs": 3}, {}, {}):
            outcome = worker.submit(run_jobs, [Job(run, {"epochs": 4}, print)])
            time.sleep(0.2)
            run.finish({})
        with pytest.raises(InputError, match="epochs was 3 and is now 4"):
            outcome.result()


def test_an_older_run_counts_as_having_the_default_of_a_newer_setting(tmp_path):
    with (run := RunFolder(tmp_path, "test")).claimed({"split": {"seed": 1}}, {}, {}):
        run.finish({})
    defaults = {"split": {"seed": 0, "new": "off"}}
    assert run_jobs([Job(run, {"split": {"seed": 1, "new": "off"}}, print, defaults=defaults)]) == {}
    with pytest.raises(InputError, match="new was off and is now on"):
        run_jobs([Job(run, {"split": {"seed": 1, "new": "on"}}, print, defaults=defaults)])


def test_a_run_that_is_in_use_cannot_be_claimed_again(tmp_path):
    run = RunFolder(tmp_path, "test")
    with run.claimed({}, {}, {}), pytest.raises(InputError, match="another process"), run.claimed({}, {}, {}, True):
        pass


def test_an_unfinished_run_is_not_resumed_on_other_data(tmp_path):
    run = RunFolder(tmp_path, "test")
    with run.claimed({}, {}, {"split": "a"}):
        run.resume_file.touch()
    with pytest.raises(InputError, match="split was a and is now b"), run.claimed({}, {}, {"split": "b"}):
        pass
    assert run.resume_file.exists()


def test_a_sweep_is_the_product_of_its_lists(tmp_path):
    (tmp_path / "a.yaml").write_text("methods:\n  ../A b: {x: 1, sweep: {y: [1, 2], z: {w: [3, 4]}}}\n")
    candidates = read_plan(tmp_path / "a.yaml").methods["../A b"]
    assert [candidate.settings for candidate in candidates] == [
        {"x": 1, "y": y, "z.w": w} for y in (1, 2) for w in (3, 4)
    ]
    assert candidates[0].folder.parts == ("a-b", "y=1", "z.w=3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: [a, b]", "should hold `name: value` pairs"),
        ("methods: {a: {}}\nepochs: 3", 'go under "settings"'),
        ("methods: {a: {}}\nseeds: 3", "list of whole numbers"),
        ("methods: {a: {}}\nbaseline: b", "none of the methods"),
        ("methods: {a: {}, A: {}}", "share the folder"),
        ("methods: {a: {sweep: {x: 1}}}", "list of values"),
        ("methods:\n\ta: {}", "not valid YAML"),
        ("methods:\n  a: {x: 1}\n  a: {x: 2}", 'line 3: "a" is given twice'),
    ],
)
def test_a_mistyped_plan_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "a.yaml")


def test_a_key_that_is_left_empty_has_its_default(tmp_path):
    (tmp_path / "mine.yaml").write_text("title:\nnote:\nbaseline:\nseeds:\nmethods: {a: {}}\n")
    plan = read_plan(tmp_path / "mine.yaml")
    assert (plan.title, plan.note, plan.baseline, plan.seeds) == ("mine", "", "a", (0, 1, 2))
