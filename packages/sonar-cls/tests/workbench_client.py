"""A workbench on simulated recordings, and a client that has its token."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from sonar_cls import open_workbench, read_annotations


def bare_copy(calls, folder):
    """The recordings without their tables. Returns each one's calls, by its name."""
    shutil.copytree(calls, folder, ignore=shutil.ignore_patterns("*.txt"))
    return {f"{table.name.partition('.')[0]}.wav": read_annotations(table) for table in sorted(calls.glob("*.txt"))}


class Client(httpx.Client):
    def __init__(self, url):
        self.address, _, self.token = url.partition("/?token=")
        headers = {"Authorization": f"Bearer {self.token}"}
        super().__init__(base_url=f"{self.address}/api", headers=headers, trust_env=False, timeout=60)

    def ask(self, path, **values):
        response = self.get(path, params=values)
        assert response.status_code == 200, response.text
        return response.json()

    def ids(self):
        return {each["name"]: each["id"] for each in self.ask("recordings")["recordings"]}

    def mark(self, recording, start, end=None, **more):
        mark = {"key": f"{recording} {start}", "recording": recording, "kind": "box", "label": "upsweep"}
        return self.post("marks", json=mark | {"start": start, "end": end or start + 1, "reviewer": "A"} | more)

    def standing(self, recording):
        return [each for each in self.ask(f"recordings/{recording}")["marks"] if not each["is_removed"]]

    def finished(self):
        while (work := self.ask("status")["work"])["outcome"] == "running":
            time.sleep(0.1)
        return work

    def work(self, job, **values):
        response = self.post("work", json={"job": job, **values})
        assert response.status_code == 200, response.text
        work = self.finished()
        assert work["outcome"] == "done", work
        return work


@contextmanager
def served(recordings, out=None, **options):
    """The backbone is the bare spectrogram, since a narrow one of random weights hears little in ranks."""
    with (
        open_workbench(recordings, out, **{"port": 0, "backbone": "none"} | options) as bench,
        Client(bench.url) as client,
    ):
        client.url = bench.url
        yield client


@contextmanager
def commanded(*arguments):
    """`sonar-cls open` in a process of its own, and a client of it."""
    command = [sys.executable, "-c", "from sonar_cls.cli import main; main()", "open", *arguments, "--port", "0"]
    with subprocess.Popen([*command, "--backbone", "none"], stdout=subprocess.PIPE, text=True) as process:
        try:
            with Client(next(line for line in process.stdout if "?token=" in line).strip()) as client:
                yield process, client
        finally:
            process.kill()
