import itertools
import os
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress

import httpx
import psutil
import pytest
from sonar_cls import InputError, open_workbench, read_annotations
from workbench_client import bare_copy, commanded, served

FIRST, SECOND = "SIM_20240501_060000.wav", "SIM_20240502_070000.wav"
TILE = {"level": -4, "index": 0, "low": 0, "high": 1000}


@pytest.fixture
def truth(calls, tmp_path):
    return bare_copy(calls, tmp_path / "audio")


@pytest.fixture
def client(truth, tmp_path):
    with served(tmp_path / "audio", tmp_path / "project") as client:
        yield client


def rows_of(project):
    with closing(sqlite3.connect(project / "marks.sqlite")) as database:
        return database.execute("SELECT key, verdict, reviewer FROM marks ORDER BY row").fetchall()


def test_a_kill_during_judging_and_learning_loses_no_saved_verdict_and_leaves_no_worker(truth, tmp_path):
    saved = []
    with commanded(tmp_path / "audio", "--out", tmp_path / "project") as (process, client):
        for call in truth[FIRST]:
            client.mark(1, call.start, call.end, label=call.label)
        client.post("work", json={"job": "learn"})
        while not (work := client.ask("status")["work"])["stage"].startswith("Learning"):
            assert work["outcome"] == "running", work
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children()
        with suppress(httpx.TransportError):
            for number in itertools.count():
                if number == 10:
                    threading.Timer(0.02, process.kill).start()
                if client.mark(2, number / 1000, kind="verdict", verdict="rejected").status_code == 200:
                    saved.append(f"2 {number / 1000}")
    assert len(saved) >= 10
    assert len(workers) == 1
    for _ in range(200):
        with suppress(psutil.NoSuchProcess):
            if workers[0].status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
                continue
        break
    else:
        pytest.fail("The worker outlived the server.")
    with served(tmp_path / "project") as client:
        assert {*saved} <= {mark["key"] for mark in client.standing(2)}
        assert len(client.standing(1)) == len(truth[FIRST])


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs a limit on the size of files")
def test_a_full_disk_is_said_and_the_same_mark_is_saved_once_there_is_room(truth, tmp_path):
    with commanded(tmp_path / "audio", "--out", tmp_path / "project") as (process, client):
        assert client.mark(1, 1).status_code == 200
        server = psutil.Process(process.pid)
        room = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))
        refused = client.mark(1, 5)
        assert refused.status_code == 422
        assert "its disk is full" in refused.text
        assert [mark["start"] for mark in client.standing(1)] == [1]
        assert client.get("recordings/1/tile", params=TILE).status_code == 200
        server.rlimit(psutil.RLIMIT_FSIZE, room)
        assert client.mark(1, 5).status_code == 200
        process.terminate()
        assert "To go on later: sonar-cls open" in process.stdout.read()
        assert process.wait() == 0
    assert [event.start for event in read_annotations(tmp_path / "project/marks.sqlite")] == [1, 5]


def test_two_tabs_that_differ_are_told_and_both_verdicts_are_kept(client, tmp_path):
    first = client.mark(1, 3, kind="verdict", verdict="rejected").json()
    assert "warning" not in first
    second = client.mark(1, 3, kind="verdict", verdict="accepted").json()
    assert "was rejected by A in another tab" in second["warning"]
    assert "warning" not in client.mark(1, 3, kind="verdict", verdict="unsure", seen=second["row"]).json()
    assert [row[1:] for row in rows_of(tmp_path / "project")] == [("rejected", "A"), ("accepted", "A"), ("unsure", "A")]
    assert [mark["verdict"] for mark in client.standing(1)] == ["unsure"]
    assert "only they can change it" in client.mark(1, 3, kind="verdict", reviewer="B").text


def test_a_mark_that_is_sent_again_is_saved_once(client, tmp_path):
    assert client.mark(1, 3).json() == client.mark(1, 3).json() == {"row": 1}
    assert len(rows_of(tmp_path / "project")) == 1


def test_rows_cannot_be_changed_or_deleted_and_labels_stay_text(client, tmp_path):
    label = "'); DROP TABLE marks; --"
    client.mark(1, 3, label=label)
    with closing(sqlite3.connect(tmp_path / "project/marks.sqlite")) as database:
        for statement in ("DELETE FROM marks", "UPDATE marks SET start = 0"):
            with pytest.raises(sqlite3.IntegrityError, match="only ever added"):
                database.execute(statement)
    assert [event.label for event in read_annotations(tmp_path / "project/marks.sqlite")] == [label]


def test_a_project_is_open_in_one_workbench_at_a_time(client, tmp_path):
    with pytest.raises(InputError, match="is open in another workbench"):
        open_workbench(tmp_path / "project", port=0)


@pytest.fixture
def marked(truth, tmp_path):
    with served(tmp_path / "audio", tmp_path / "project") as client:
        for start, name in enumerate((FIRST, SECOND), 1):
            client.mark(client.ids()[name], start)
    return tmp_path


def starts_by_name(client):
    return {
        name: own for name, id_ in client.ids().items() if (own := [mark["start"] for mark in client.standing(id_)])
    }


def test_marks_follow_recordings_that_are_moved_and_renamed(marked):
    (marked / "audio").rename(marked / "moved")
    with pytest.raises(InputError, match=r"which is gone\. Connect its disk; or give the folder"):
        open_workbench(marked / "project", port=0)
    (marked / "moved/north").mkdir()
    (marked / "moved" / FIRST).rename(marked / "moved/north/renamed.wav")
    (marked / "moved" / SECOND).rename(marked / "moved" / FIRST)
    with served(marked / "moved", marked / "project") as client:
        assert starts_by_name(client) == {"north/renamed.wav": [1], FIRST: [2]}
    paths = [event.path for event in read_annotations(marked / "project/marks.sqlite")]
    assert paths == [str(marked / "moved/north/renamed.wav"), str(marked / "moved" / FIRST)]


def test_a_project_that_is_moved_with_its_recordings_opens_as_it_was(marked):
    (marked / "disk").mkdir()
    for name in ("audio", "project"):
        (marked / name).rename(marked / "disk" / name)
    with served(marked / "disk/project") as client:
        assert starts_by_name(client) == {FIRST: [1], SECOND: [2]}


def test_another_sites_files_of_the_same_names_never_get_the_marks(marked):
    (marked / "other").mkdir()
    for name in (FIRST, SECOND):
        (marked / "other" / name).write_bytes((marked / "audio" / name).read_bytes()[:-2000])
    with pytest.raises(InputError, match="holds marks on other recordings"):
        open_workbench(marked / "other", marked / "project", port=0)
    with served(marked / "project") as client:
        assert starts_by_name(client) == {FIRST: [1], SECOND: [2]}


def test_a_damaged_or_vanished_recording_is_named_and_its_marks_come_back_with_it(marked):
    shutil.copytree(marked / "audio", marked / "backup")
    with served(marked / "project") as client:
        (marked / "audio" / FIRST).unlink()
        (marked / "audio" / SECOND).write_bytes(b"not audio" * 100)
        for name in (FIRST, SECOND):
            refused = client.get(f"recordings/{client.ids()[name]}/tile", params=TILE)
            assert refused.status_code == 422
            assert name in refused.text
            assert refused.text.endswith("Its marks are kept.")
    with served(marked / "project") as client:
        assert {each["name"] for each in client.ask("recordings")["recordings"][:2] if each["error"]} == {FIRST, SECOND}
        assert client.ask("overview")["unreadable"] == 2
        assert client.ask("status")["first_recording"] == 3
    shutil.copytree(marked / "backup", marked / "audio", dirs_exist_ok=True)
    with served(marked / "project") as client:
        assert starts_by_name(client) == {FIRST: [1], SECOND: [2]}
        assert client.ask("overview")["unreadable"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes as a name")
def test_a_recording_whose_name_is_not_text_keeps_its_marks(truth, tmp_path):
    odd = (tmp_path / "audio" / FIRST).rename(tmp_path / "audio" / os.fsdecode(b"caf\xe9.wav"))
    with served(tmp_path / "audio", tmp_path / "project") as client:
        client.mark(client.ids()["caf\\xe9.wav"], 1)
    assert [event.path for event in read_annotations(tmp_path / "project/marks.sqlite")] == [str(odd)]


def test_a_file_that_is_not_a_workbenchs_is_left_alone(calls, tmp_path):
    (tmp_path / "marks.sqlite").write_text("mine")
    with pytest.raises(InputError, match="is not a workbench's"):
        open_workbench(calls, tmp_path, port=0)
    assert (tmp_path / "marks.sqlite").read_text() == "mine"


def test_tables_that_were_there_are_shown_and_corrected_but_never_changed(calls, tmp_path):
    shutil.copytree(calls, tmp_path / "audio")
    before = {path: path.read_bytes() for path in (tmp_path / "audio").iterdir()}
    for _ in range(2):  # The second time, the project's own marks lie among the recordings too.
        with served(tmp_path / "audio", tmp_path / "audio/project") as client:
            recording = client.ask("recordings/1")
            assert (len(recording["tabled"]), recording["is_tabled"]) == (6, True)
            wrong = next(each for each in recording["tabled"] if each["label"] == "upsweep")
            client.mark(1, wrong["start"], wrong["end"], kind="verdict", verdict="rejected")
            tally = [(each["label"], each["accepted"], each["rejected"]) for each in client.ask("status")["classes"]]
            assert tally == [("upsweep", 17, 1), ("warble", 18, 0)]
    assert {path: path.read_bytes() for path in (tmp_path / "audio").iterdir() if path.is_file()} == before
