import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods import InputError
from petl_methods.experiment.files import (
    Journal,
    RunFolder,
    claim,
    differences,
    is_first_process,
    record_written,
    write_text,
)
from petl_methods.experiment.hardware import Hardware
from petl_methods.experiment.reports import Page, ReportTable, Section


def put(folder, *names, text="the user's"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def names_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix() for path in files}


def train(path, *names, overwrite=False, asked=None, base=None, weights="1", kind="aac-caption"):
    run = RunFolder(path, kind)
    with run.claimed(asked or {}, {}, {"run": base} if base else {}, overwrite):
        for name in names:
            write_text(path / name, weights)
        run.finish({"training_seconds": 1.5})
    return run


def as_released(run, **changes):
    record = {key: value for key, value in run.record().items() if key != "files"}
    (run.path / "run.json").write_text(json.dumps(record | changes))


BARE = {"run.json", "config.yaml", "metrics.json"}
STEPS = st.lists(st.sampled_from(["a", "weights", "tunings"]), max_size=2)
FILES = st.sets(
    st.builds(lambda steps, name: "/".join([*steps, name]), STEPS, st.sampled_from(["x.csv", "curves.csv"]))
)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(FILES, FILES)
def test_overwriting_removes_all_that_the_run_wrote_and_nothing_else(tmp_path_factory, written, added):
    run = train(tmp_path_factory.mktemp("run"), *written)
    put(run.path, *(added - written))
    train(run.path, overwrite=True)
    assert names_in(run.path) == BARE | (added - written)


def test_a_file_that_the_user_adds_during_training_is_not_the_runs_but_a_librarys_is(tmp_path):
    with (run := RunFolder(tmp_path, "test")).claimed({}, {}, {}):
        put(tmp_path, "notes.txt", ".mine.partial.txt", "logs/events", "logs/mine.txt")
        record_written(tmp_path / "logs" / "events")
        run.finish({})
    train(tmp_path, overwrite=True, kind="test")
    assert names_in(tmp_path) == BARE | {"notes.txt", ".mine.partial.txt", "logs/mine.txt"}


@pytest.mark.parametrize(
    ("kind", "own", "others"),
    [
        ("sonar-cls", ["split.csv", "weights/tuning.safetensors"], ["audio/a.wav", "weights/notes.txt", "model.json"]),
        ("aac-caption", ["model.safetensors", "tokenizer/tokenizer.json"], ["split.csv", "tokenizer/words.txt"]),
        ("aac-caption", ["tuning/tuning.json", "curves.png"], ["model.safetensors"]),
    ],
)
def test_a_run_of_the_release_loses_only_what_the_release_wrote(tmp_path, kind, own, others):
    as_released(train(tmp_path, *own, kind=kind))
    put(tmp_path, *others)
    train(tmp_path, overwrite=True, kind=kind)
    assert names_in(tmp_path) == BARE | set(others)


def test_nothing_is_removed_through_a_link_or_a_name_that_leads_out_of_the_run(tmp_path):
    run = train(tmp_path / "run", "weights/a")
    (run.path / "weights").rename(tmp_path / "archive")
    (run.path / "weights").symlink_to(tmp_path / "archive")
    put(tmp_path, "outside")
    as_released(run, files=["weights/a", "../outside", str(tmp_path / "outside")])
    train(run.path, overwrite=True)
    assert (tmp_path / "archive" / "a").exists()
    assert (tmp_path / "outside").exists()


def test_a_run_does_not_write_over_a_users_file_of_the_same_name(tmp_path):
    train(tmp_path)
    put(tmp_path, "report.html")
    with pytest.raises(InputError, match=r"report\.html is not this run's own"):
        train(tmp_path, "report.html", overwrite=True)
    assert (tmp_path / "report.html").read_text() == "the user's"


@pytest.mark.parametrize("name", ["split.csv", "tokenizer"])
def test_a_run_is_not_overwritten_by_a_job_that_reads_its_files(tmp_path, name):
    run = train(tmp_path, "split.csv", "tokenizer/tokenizer.json")
    with pytest.raises(InputError, match="one of this job's inputs"):
        train(tmp_path, overwrite=True, asked={"some": {"files": [str(tmp_path / name)]}})
    assert run.is_finished
    train(tmp_path, overwrite=True, asked={"data": str(tmp_path), "method": "a" * 300})


def test_a_captioners_own_tunings_go_with_it_but_not_a_users_files_or_other_runs(tmp_path):
    base = train(tmp_path / "run", "model.safetensors")
    other = train(tmp_path / "other", "model.safetensors", weights="2")
    train(base.path / "tunings" / "new", "tuning/tuning.json", base=base)
    as_released(train(base.path / "tunings" / "old", "tuning/tuning.json"), inputs={"run": 1.5})
    kept = [train(base.path / "tunings" / "moved here", base=other), train(base.path / "second", base=base)]
    put(base.path, "tunings/old/notes.txt")
    train(base.path, overwrite=True)
    assert all(run.is_finished for run in kept)
    assert not (base.path / "tunings" / "new").exists()
    assert names_in(base.path / "tunings" / "old") == {"notes.txt"}


def test_a_run_is_not_overwritten_while_it_is_being_adapted(tmp_path):
    base = train(tmp_path, "model.safetensors")
    tuning = RunFolder(tmp_path / "tunings" / "a", base.kind)
    with tuning.claimed({}, {}, {"run": base}), pytest.raises(InputError, match="another process is training"):
        train(tmp_path, overwrite=True)
    assert base.is_finished


def test_a_runs_identity_is_its_weights_and_its_training_time_still_matches(tmp_path):
    first, same, other = (train(tmp_path / name, "w.safetensors", weights=name[0]) for name in ("a1", "a2", "b"))
    put(first.path, "mine.safetensors")
    assert first.identity() == same.identity() != other.identity()
    for recorded in (same.identity(), 1.5, "the one trained in 1.5 s"):
        assert not differences({"run": recorded}, {"run": first})
    for recorded in (other.identity(), 2.5, "the one trained in 2.5 s"):
        assert differences({"run": recorded}, {"run": first})


def test_a_later_release_opens_this_format_and_this_one_refuses_a_later_format(tmp_path, monkeypatch):
    run = train(tmp_path)
    with monkeypatch.context() as later:
        later.setattr("petl_methods.experiment.files.runs.FORMAT_VERSION", 3)
        assert run.metrics() == {"training_seconds": 1.5}
        train(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="Upgrade"):
        run.metrics()


@pytest.mark.parametrize(
    ("environment", "devices", "is_first"),
    [
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "4"}, 1, True),
        ({"RANK": "1", "LOCAL_RANK": "1"}, 1, True),
        ({"SLURM_PROCID": "1", "SLURM_NTASKS": "4"}, 4, False),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "1", "LOCAL_RANK": "2"}, 4, False),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, 4, True),
    ],
)
def test_a_rank_counts_only_in_a_job_that_is_distributed(tmp_path, monkeypatch, environment, devices, is_first):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert is_first_process(Hardware(devices=devices)) == is_first
    with (run := RunFolder(tmp_path, "test")).claimed({"hardware": {"devices": devices}}, {}, {}):
        assert run.is_started == is_first


def test_a_claim_refuses_what_exists_what_is_read_and_what_another_job_holds(tmp_path):
    put(tmp_path, "a.csv")
    os.link(tmp_path / "a.csv", tmp_path / "link.csv")
    for options, message in [
        ({"overwrite": False}, "exists. Choose another `out`, or pass `overwrite`"),
        ({"setting": "write_split"}, r"exists. Choose another `write_split`\.$"),
        ({"overwrite": True, "inputs": [None, tmp_path / "link.csv"]}, "one of this job's inputs"),
    ]:
        with pytest.raises(InputError, match=message), claim(None, tmp_path / "a.csv", **options):
            pass
    with pytest.raises(InputError, match="is a folder"), claim(tmp_path, overwrite=True):
        pass
    new = tmp_path / "new" / "b.csv"
    with claim(new), pytest.raises(InputError, match="another job is writing"), claim(new, overwrite=True):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "link.csv"]


def test_jobs_that_race_for_an_output_never_hold_it_together(tmp_path):
    holder = threading.Lock()

    def hold(_):
        with suppress(InputError), claim(tmp_path / "out.csv"):
            assert holder.acquire(blocking=False)
            threading.Event().wait(0.001)
            holder.release()
            return True

    with ThreadPoolExecutor(4) as jobs:
        assert any(list(jobs.map(hold, range(400))))


def interrupted(folder, files):
    journal = Journal(folder / "out.csv", {}, False, files)
    with suppress(KeyboardInterrupt), journal.running(lambda: None):
        for file in files:
            journal.add(file, "done")
        raise KeyboardInterrupt


def test_a_job_goes_on_with_more_files_but_never_drops_finished_ones(tmp_path, monkeypatch):
    put(tmp_path, "a/1.wav", "a/2.wav", "b/1.wav")
    first, second, other = (tmp_path / name for name in ("a/1.wav", "a/2.wav", "b/1.wav"))
    interrupted(tmp_path, [first, second])
    out = tmp_path / "out.csv"
    with pytest.raises(InputError, match=r"done 2 file\(s\) that this one leaves out"):
        Journal(out, {}, False, [other])
    second.unlink()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("petl_methods.experiment.files.journal.FORMAT_VERSION", 2)
    assert Journal(out, {}, False, [other, Path("a/1.wav")]).result(first) == "done"
    first.parent.rename(tmp_path / "unplugged")
    with pytest.raises(InputError, match="leaves out"):
        Journal(out, {}, False, [other])


def test_of_two_jobs_that_start_together_the_second_is_refused_even_if_the_first_has_ended(tmp_path):
    first, second = (Journal(tmp_path / "out.csv", {}, False, []) for _ in range(2))
    with first.running(lambda: put(tmp_path, "out.csv")), pytest.raises(InputError, match="another job"):
        Journal(tmp_path / "out.csv", {}, True, [])
    with pytest.raises(InputError, match="exists"), second.running(lambda: None):
        pass


def test_a_job_does_not_replace_its_run_or_its_files(tmp_path):
    run = train(tmp_path, "w.safetensors")
    put(tmp_path, "a.wav")
    for name in ("metrics.json", "a.wav"):
        with pytest.raises(InputError, match="one of this job's inputs"):
            Journal(tmp_path / name, {"run": run}, True, [tmp_path / "a.wav"])


def report(folder, *stems, value="1"):
    Page("A study", [], [], [Section(stem, table=ReportTable(["a"], [[value]], stem)) for stem in stems]).write(folder)


def test_a_report_replaces_an_earlier_one_but_no_file_that_the_user_wrote_or_edited(tmp_path):
    put(tmp_path, "scores.csv")
    with pytest.raises(InputError, match=r"scores\.csv is not the report's own"):
        report(tmp_path, "scores")
    assert names_in(tmp_path) == {"scores.csv"}
    report(tmp_path, "accuracy", "sweeps", "costs")
    put(tmp_path, "costs.csv")
    report(tmp_path, "accuracy", value="2")
    assert (tmp_path / "accuracy.csv").read_bytes() == b"a\r\n2\r\n"
    assert {path.name for path in tmp_path.glob("*.csv")} == {"accuracy.csv", "costs.csv", "scores.csv"}
    put(tmp_path, "report.md")
    with pytest.raises(InputError, match=r"report\.md has been edited"):
        report(tmp_path, "accuracy")


def test_the_report_of_a_study_of_the_release_is_made_again(tmp_path):
    run = train(tmp_path / "runs" / "probe" / "seed-0")
    put(tmp_path, "report.md", text="as released")
    with pytest.raises(InputError, match="not the report's own"):
        report(tmp_path)
    as_released(run)
    report(tmp_path)
    assert (tmp_path / "report.md").read_text() == "# A study\n"


def test_a_report_under_the_record_of_the_last_release_is_made_again_unless_it_was_edited(tmp_path):
    put(tmp_path, "report.md", "stale.csv", text="as released")
    digests = {name: [hashlib.sha256(b"as released").hexdigest()] for name in ("report.md", "stale.csv", "report.html")}
    put(tmp_path, ".report.json", text=json.dumps({"format_version": 1, "sha256": digests}))
    put(tmp_path, "report.html")
    with pytest.raises(InputError, match=r"report\.html has been edited"):
        report(tmp_path)
    (tmp_path / "report.html").unlink()
    report(tmp_path)
    assert names_in(tmp_path) == {"report.md", "report.html", ".report.written"}
