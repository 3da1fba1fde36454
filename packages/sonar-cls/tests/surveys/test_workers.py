import os
import shutil
import socket
import sys
from dataclasses import replace

import psutil
import pytest
from sonar_cls import Hardware, InputError, detect, predict, train
from sonar_cls.models.centres.model import CentreModel
from sonar_cls.surveys import workers
from sonar_cls.surveys.kept_scores import KeptScores

TABLES = ("e.csv", "e_files.csv", "e_hours.csv", "e_days.csv")


@pytest.fixture(autouse=True)
def _blank_chart(monkeypatch):
    monkeypatch.setattr("sonar_cls.pages.presence_chart.presence_chart", lambda *_: b"\x89PNG")


@pytest.fixture(scope="module")
def light_run(calls, detecting, tmp_path_factory):
    """With no backbone, so that a worker starts without transformers."""
    train(calls, folder := tmp_path_factory.mktemp("light"), replace(detecting, backbone="none"))
    return folder


@pytest.fixture
def audio(calls, tmp_path):
    (folder := tmp_path / "audio").mkdir()
    for day, path in enumerate(4 * sorted(calls.glob("*.wav"))):
        shutil.copy(path, folder / f"SIM_202406{day + 1:02}_060000.wav")
    (folder / "broken.wav").write_text("not audio")
    return folder


def tables_in(folder):
    return [(folder / name).read_bytes() for name in TABLES]


def test_a_large_job_takes_a_process_for_each_core_and_gives_the_same_tables(light_run, audio, tmp_path, monkeypatch):
    detect(light_run, audio, tmp_path / "alone" / "e.csv")
    monkeypatch.setattr(workers, "_SAMPLES_PER_PROCESS", 1000)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr(CentreModel, "scores", None)  # So this process scores nothing.
    monkeypatch.chdir(tmp_path)
    detect(os.path.relpath(light_run), "audio", "shared/e.csv", hardware=Hardware(accelerator="cpu"))
    assert tables_in(tmp_path / "shared")[0] == tables_in(tmp_path / "alone")[0]
    assert tables_in(tmp_path / "shared")[2:] == tables_in(tmp_path / "alone")[2:]


def test_a_cluster_gives_the_same_tables_though_a_worker_is_killed_midway(light_run, audio, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    detect(light_run, audio, tmp_path / "alone" / "e.csv")
    put, killed = KeptScores.put, []
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:

        def put_and_kill(*arguments):
            put(*arguments)
            busy = [worker for worker in cluster.scheduler.workers.values() if worker.processing]
            if not killed and busy:
                killed.append(busy[0].pid)
                psutil.Process(busy[0].pid).kill()

        monkeypatch.setattr(KeptScores, "put", put_and_kill)
        monkeypatch.setattr(CentreModel, "scores", None)
        survey = detect(light_run, audio, tmp_path / "cluster" / "e.csv", scheduler=cluster.scheduler_address)
        cluster.wait_for_workers(2)  # Closing while the killed one starts again would wait for a timeout.
    assert len(killed) == 1
    assert [path.name for path in survey.failures] == ["broken.wav"]
    assert tables_in(tmp_path / "cluster") == tables_in(tmp_path / "alone")


def test_a_scheduler_that_cannot_be_used_gets_one_line(run, tones, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            predict(run, tones, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"sonar-cls\[dask\]"):
        predict(run, tones, scheduler="anywhere")
