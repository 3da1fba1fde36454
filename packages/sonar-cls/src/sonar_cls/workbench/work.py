"""Long work, in a process of its own: the screens stay quick, and stopping it can harm no mark.

Each side writes lines of JSON to the other. The worker ends when its input closes, so it never outlives the server.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from petl_methods import InputError

Answer = Callable[[Any], None]


class Work:
    """One job at a time. `state` is of the latest: its `outcome` is running, done, failed or stopped."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {"number": 0, "job": "", "outcome": ""}
        self._process: subprocess.Popen[bytes] | None = None
        self._on_done: Answer = lambda result: None
        self._lock = threading.RLock()

    def warm(self) -> "subprocess.Popen[bytes]":
        """The worker takes seconds to import torch, which can pass while a person judges."""
        with self._lock:
            if self._process is None:
                # -P, so that no file in the user's folder can stand in for a module.
                command = [sys.executable, "-P", "-m", "sonar_cls.workbench.worker"]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                threading.Thread(target=self._follow, args=(self._process,), daemon=True).start()
            return self._process

    def start(self, job: str, prepare: Callable[[], Mapping[str, Any]], on_done: Answer) -> None:
        """`prepare` gives the arguments of the job's function in `jobs.py`, and `on_done` takes its result."""
        with self._lock:
            if self.state["outcome"] == "running":
                raise InputError("Other work is under way, perhaps from another tab. Wait for it, or stop it.")
            request, self._on_done = json.dumps({"job": job, **prepare()}, default=str), on_done
            self.state = {"number": self.state["number"] + 1, "job": job, "outcome": "running", "began": time.time()}
            self.state |= {"stage": "Getting ready", "done": 0, "total": 0, "notes": []}
            pipe = self.warm().stdin
            assert pipe
            with suppress(OSError):  # `_follow` reports a worker that has died.
                pipe.write(f"{request}\n".encode())
                pipe.flush()

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
            self._end("stopped")
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):  # Until it has let go of its files.
                process.wait(5)
            process.kill()

    def _end(self, outcome: str, error: str = "") -> None:
        if self.state["outcome"] == "running":
            seconds = time.time() - self.state["began"]
            self.state = self.state | {"outcome": outcome, "error": error, "seconds": seconds}

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        with process:
            for line in process.stdout or ():
                with self._lock:
                    if process is self._process:
                        self._take(json.loads(line))
            with self._lock:
                if process is self._process:
                    self._process = None
                    self._end("failed", "The work was killed, perhaps for want of memory. Your marks are safe.")

    def _take(self, message: dict[str, Any]) -> None:
        if "error" in message:
            self._end("failed", message["error"])
        elif "result" in message:
            try:
                self._on_done(message["result"])
                self._end("done")
            except (InputError, OSError) as error:
                self._end("failed", str(error))
        elif "note" in message:
            self.state = self.state | {
                "notes": list(dict.fromkeys([*self.state.get("notes", ()), message["note"]]))[:20]
            }
        else:
            self.state = self.state | message
