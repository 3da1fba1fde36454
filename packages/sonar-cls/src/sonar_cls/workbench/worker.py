"""The process that does a workbench's long work. See `work.py`."""

import _thread
import gc
import json
import logging
import os
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_SECONDS_TO_TIDY = 3


def main() -> None:
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requests: queue.Queue[dict[str, Any] | None] = queue.Queue()
    incoming = os.fdopen(os.dup(0), "rb")

    def say(**message: object) -> None:
        answers.write(json.dumps(message) + "\n")
        answers.flush()

    def listen() -> None:
        for line in incoming:
            requests.put(json.loads(line))
        _thread.interrupt_main()
        requests.put(None)
        time.sleep(_SECONDS_TO_TIDY)
        os._exit(1)

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(note=record.getMessage())

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=listen, daemon=True).start()
    gc.set_threshold(100_000)  # Looking for garbage among torch's modules is a fifth of importing them.
    for package in ("audiofeat", "sonar_cls"):
        logging.getLogger(package).addHandler(Notes(logging.WARNING))

    import audiofeat
    from petl_methods import InputError

    from sonar_cls.workbench import jobs
    from sonar_cls.workbench.project import Options, Project

    jobs.warm_up()
    gc.freeze()
    while request := requests.get():
        held = request.pop("project")
        project = Project(Path(held["folder"]), Path(held["recordings"]), Options(**held["options"]))
        try:
            say(result=jobs.JOBS[request.pop("job")](project, say, **request))
        except (InputError, audiofeat.AudioError, audiofeat.WeightsError) as error:
            say(error=str(error))
        except OSError as error:
            say(error=f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except Exception as error:
            logging.getLogger().exception("The work failed.")
            say(error=f"The work failed ({type(error).__name__}: {error}). The terminal has the details.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        main()
    sys.stderr.flush()
    os._exit(0)
