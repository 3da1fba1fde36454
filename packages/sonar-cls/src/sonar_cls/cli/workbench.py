"""`open`, and what it prints."""

import os
import signal
import sys
from contextlib import suppress

from petl_methods.experiment.commands import Command, quoted

from sonar_cls.wording import counted
from sonar_cls.workbench.opening import Workbench


def serve(workbench: Workbench) -> None:
    kind = "simulated recording" if workbench.is_synthetic else "recording"
    unread = f", of which {workbench.unreadable:,} cannot be read" * bool(workbench.unreadable)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with workbench, suppress(KeyboardInterrupt):
        print(
            f"The workbench is ready, with {counted(workbench.recordings, kind)}{unread}.\n"
            f"Your marks and models are kept in {workbench.project}.\n"
            f"Open this address in a browser, and press Ctrl+C here when you have finished:\n\n    {workbench.url}\n",
            flush=True,
        )
        # With no display, Linux would start a text browser in this terminal.
        if sys.stdout.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            workbench.show()
        workbench.wait()
    print(f"The workbench has stopped. To go on later: sonar-cls open {quoted(str(workbench.project))}")


open_workbench = Command("sonar_cls:open_workbench", serve, main=("out", "port", "channel"))
