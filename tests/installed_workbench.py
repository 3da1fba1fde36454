"""Whether an installed `sonar-cls open` serves its whole page, saves a mark and learns. See test_installs.py."""

import json
import os
import re
import subprocess
import time
import urllib.request
from urllib.parse import urljoin


def check_the_workbench(program, recordings, folder, **variables):
    """`recordings` have tables, so there is something to learn from at once."""
    command = [program, "open", recordings, "--out=project", "--port=0", "--backbone=none"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = next(line for line in server.stdout if "?token=" in line).strip().split("?token=")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def ask(path, body=None):
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
                request = urllib.request.Request(urljoin(address, path), body and json.dumps(body).encode(), headers)
                with direct.open(request, timeout=60) as response:
                    return response.read().decode()

            files = re.findall(r'(?:src|href)="(/[^"]+)"', ask("/"))
            for file in files:
                imported = re.findall(r'^import .*?"(\.[^"]+)";', ask(file), re.MULTILINE)
                files += {urljoin(file, name) for name in imported} - {*files}
            assert {"/deck/player.js", "/listen/tiles.js", "/listen/style.css"} <= {*files}
            box = {"key": "k", "recording": 1, "kind": "box", "start": 0.2, "end": 1.2, "label": "upsweep"}
            assert json.loads(ask("api/marks", box | {"reviewer": "A"})) == {"row": 1}
            ask("api/work", {"job": "learn"})
            while (work := json.loads(ask("api/status"))["work"])["outcome"] == "running":
                time.sleep(0.2)
            assert work["outcome"] == "done", work
            assert json.loads(ask("api/counts"))["totals"][0]["detections"] > 0
        finally:
            server.terminate()
