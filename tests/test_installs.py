"""The packages as a consumer gets them: from an index, from wheels and from git, far from the checkout.

Each install trains and uses a classifier and a detector, and scores captions. That from the index also runs the
captioning demo and a short default job. With AUDIO_PETL_FULL_JOBS set, each runs everything, uncut.
"""

import csv
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
import time
import urllib.request
import zipfile
from pathlib import Path

import pytest
from installed_workbench import check_the_workbench
from passlib.apache import HtpasswdFile

ROOT = Path(__file__).parents[1]
MODULES = {
    "histlayer": "histlayer",
    "petl-audiofeat": "audiofeat",
    "petl-methods": "petl_methods",
    "sonar-cls": "sonar_cls",
    "aac-caption": "aac_caption",
}
EXAMPLE_INDEX = "https://packages.example.org"
FULL_JOBS = bool(os.environ.get("AUDIO_PETL_FULL_JOBS"))
INSPECT = """
import json, sys
from importlib import metadata, util
owners = metadata.packages_distributions()
print(json.dumps({name: [sorted(set(owners[name])), util.find_spec(name).origin] for name in sys.argv[1:]}))
"""

pytestmark = pytest.mark.skipif(
    not (shutil.which("uv") and shutil.which("git") and (ROOT / ".git").exists()), reason="needs uv and a git checkout"
)


def call(*command, cwd, succeeds=True, **variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHONPATH", "VIRTUAL_ENV", "UV_PROJECT", "UV_PUBLISH", "NOX_"))
    }
    done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def nox(*arguments, **options):
    return call(sys.executable, "-m", "nox", "-s", *arguments, **options)


def documented_toml(page, url):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1].replace(EXAMPLE_INDEX, url)


def copy_workspace(folder, index_url=None):
    """The working tree, with no index but the one given, so that no test can publish anywhere else."""
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0")
    for name in (name for name in names if (ROOT / name).is_file()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    settings = re.sub(r"(?m)^\[\[tool\.uv\.index\]\]\n(?:[^\[\n].*\n)*", "", (ROOT / "pyproject.toml").read_text())
    index = documented_toml("releasing.md", index_url) if index_url else ""
    (folder / "pyproject.toml").write_text(f"{settings}\n{index}")
    return folder


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """Other people's packages at the locked versions, which uv's cache has already."""
    folder = tmp_path_factory.mktemp("locked")
    options = ("--frozen", "--all-packages", "--no-emit-workspace", "--no-hashes", "--no-annotate", "--no-header")
    (folder / "constraints.txt").write_text(call("uv", "export", *options, cwd=ROOT).stdout)
    return folder / "constraints.txt"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = copy_workspace(tmp_path_factory.mktemp("workspace"))
    nox("build", cwd=workspace)
    return workspace / "dist"


@pytest.fixture
def index(tmp_path):
    """An empty pypiserver on loopback that wants a password for uploads: its URL, its files, and the credentials."""
    (store := tmp_path / "store").mkdir()
    credentials = {"UV_PUBLISH_USERNAME": "publisher", "UV_PUBLISH_PASSWORD": secrets.token_hex()}
    passwords = HtpasswdFile(tmp_path / "passwords", new=True)
    passwords.set_password(*credentials.values())
    passwords.save()
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    options = ["-i", "127.0.0.1", "-p", str(port), "-P", passwords.path, "--disable-fallback", "--hash-algo", "sha256"]
    with subprocess.Popen([sys.executable, "-m", "pypiserver", "run", *options, store]) as server:
        try:
            url, direct = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while True:
                try:
                    direct.open(f"{url}/health", timeout=60).close()
                    break
                except OSError:
                    assert server.poll() is None, "pypiserver did not start"
                    time.sleep(0.1)
            yield url, store, credentials
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def consumers(tmp_path_factory):
    return tmp_path_factory.mktemp("consumers")


@pytest.fixture
def consumer(consumers):
    """An empty environment. Each has the same path, so that torch's bytecode is compiled only for the first."""
    (folder := consumers / "consumer").mkdir()
    call("uv", "venv", "--python", sys.executable, cwd=folder)
    yield folder
    shutil.rmtree(folder)  # gigabytes, where uv cannot link to its cache


def caches_of(folder):
    """The consumers share bytecode, simulated audio and stored embeddings. `detect` still runs the backbone."""
    return {"PYTHONPYCACHEPREFIX": str(folder.parent / "bytecode"), "AUDIOFEAT_CACHE": str(folder.parent / "cache")}


def program_in(folder, program):
    return folder / ".venv" / ("Scripts" if os.name == "nt" else "bin") / program


def installed(folder, program, *arguments):
    return call(program_in(folder, program), *arguments, cwd=folder, **caches_of(folder)).stdout


def metrics_of(run):
    return json.loads((run / "metrics.json").read_bytes())


def rows_of(table, delimiter=","):
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines(), delimiter=delimiter))


def check_install(folder, *, default_jobs=FULL_JOBS):
    found = json.loads(installed(folder, "python", "-c", INSPECT, *MODULES.values()))
    for name, module in MODULES.items():
        owners, origin = found[module]
        assert owners == [name]
        assert Path(origin).is_relative_to(folder)
    check_the_main_job(folder)
    check_a_detection(folder)
    check_the_workbench(
        program_in(folder, "sonar-cls"), folder.parent / "cache/synthetic-calls", folder, **caches_of(folder)
    )
    check_caption_scores(folder)
    if default_jobs:
        check_the_default_jobs(folder)


def check_the_main_job(folder):
    few_candidates = [] if FULL_JOBS else ["--backbone=openai/whisper-tiny:2", "--budget_minutes=0.1"]
    said = installed(folder, "sonar-cls", "train", "--method=auto", "--out=vessels", *few_candidates)
    metrics = metrics_of(folder / "vessels")
    assert "Synthetic test data" in said
    assert metrics["split"]["kind"] == "vessel"
    assert metrics["test"]["accuracy"] > 0.6  # Chance is 0.25.
    assert "<sound-excerpt" in (folder / "vessels/report.html").read_text(encoding="utf-8")


def check_a_detection(folder):
    one_model = [] if FULL_JOBS else ["--method=linear", "--sample_rate=2000"]
    installed(folder, "sonar-cls", "train", "--task=detect", "--out=calls", *one_model)
    assert metrics_of(folder / "calls")["test"]["average_precision"] > 0.8

    recording = min((folder.parent / "cache/synthetic-calls").glob("*.wav"))
    installed(folder, "sonar-cls", "detect", "calls", recording, "--out=events.csv")
    events = rows_of(folder / "events.csv")
    marks = rows_of(recording.with_suffix(".Table.1.selections.txt"), "\t")
    hit = [
        mark
        for mark in marks
        for event in events
        if event["label"] == mark["Species"]
        and float(event["start"]) < float(mark["End Time (s)"])
        and float(event["end"]) > float(mark["Begin Time (s)"])
    ]
    assert len(marks) == 12
    assert len(hit) >= 9
    assert len(events) <= 15


def check_caption_scores(folder):
    (folder / "said.csv").write_text("file_name,caption_predicted\na.wav,A dog barks.\nb.wav,Rain falls.\n")
    (folder / "meant.csv").write_text("file_name,caption\na.wav,A dog barks twice.\nb.wav,A car passes.\n")
    arguments = ("score", "said.csv", "--references=meant.csv", "--metrics=rouge_l", "--json")
    # ROUGE-L's F with beta 1.2: precision 1 and recall 3/4 for the first clip, and nothing for the second.
    expected = (1 + 1.2**2) * 0.75 / (0.75 + 1.2**2) / 2
    assert json.loads(installed(folder, "aac-caption", *arguments))["rouge_l"] == pytest.approx(expected)


def check_the_default_jobs(folder):
    said = installed(folder, "sonar-cls", "train", "--preset=hpt", *([] if FULL_JOBS else ["--epochs=3"]))
    (run,) = folder.glob("runs/*")
    metrics, losses = metrics_of(run), [float(row["train_loss"]) for row in rows_of(run / "curves.csv")]
    assert (metrics["method"].startswith("hpt"), metrics["backbone"]) == (True, "facebook/dinov2-small")
    assert losses[-1] < 0.9 * losses[0]
    assert metrics["test"]["accuracy"] > 0.4  # Chance is 0.25.
    assert str(Path("runs", run.name, "report.html")) in said
    assert said.rstrip().endswith(str(folder.parent / "cache/synthetic-vessels"))

    assert "SYNTHETIC" in installed(folder, "aac-caption", "demo")
    assert metrics_of(folder / "runs/caption-demo/generic/tunings/animals")["test"]["domain"]["rouge_l"] > 0.7


def test_all_five_are_published_and_a_consumer_who_pins_them_runs_every_job(index, consumer, locked, tmp_path):
    url, store, credentials = index
    nox("publish", "--", *MODULES, cwd=copy_workspace(tmp_path / "workspace", url), **credentials)
    published = sorted((file.name.partition("-")[0], file.suffix) for file in store.iterdir())
    assert published == sorted((name.replace("-", "_"), suffix) for name in MODULES for suffix in (".gz", ".whl"))

    constraints = f"[tool.uv]\nconstraint-dependencies = {json.dumps(locked.read_text().splitlines())}\n"
    (consumer / "pyproject.toml").write_text(f"{documented_toml('installing.md', url)}\n{constraints}")
    call("uv", "sync", cwd=consumer)
    from_the_index = re.findall(
        rf'name = "(.*)"\nversion = .*\nsource = {{ registry = "{url}', (consumer / "uv.lock").read_text()
    )
    assert sorted(from_the_index) == sorted(MODULES)
    check_install(consumer, default_jobs=True)


def test_the_built_wheels_classify_and_detect(built, consumer, locked):
    call("uv", "pip", "install", "--constraints", locked, *built.glob("*.whl"), cwd=consumer)
    check_install(consumer)


def test_a_git_url_brings_the_siblings_and_classifies_and_detects(consumer, locked, tmp_path):
    repository = copy_workspace(tmp_path / "repository")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message=test"]):
        call("git", *author, *arguments, cwd=repository)
    tasks = [
        f"{name} @ git+{repository.as_uri()}#subdirectory=packages/{name}" for name in ("sonar-cls", "aac-caption")
    ]
    call("uv", "pip", "install", "--constraints", locked, *tasks, cwd=consumer)
    check_install(consumer)


@pytest.mark.parametrize(("name", "module"), MODULES.items())
def test_a_build_holds_every_source_file_its_licence_and_bounds_on_all_that_it_needs(built, name, module):
    (wheel,), (source,) = (built.glob(f"{name.replace('-', '_')}-*{suffix}") for suffix in (".whl", ".tar.gz"))
    (package,) = built.parent.glob(f"packages/*/src/{module}")
    with zipfile.ZipFile(wheel) as archive, tarfile.open(source) as sources:
        files = {file for file in archive.namelist() if ".dist-info/" not in file}
        assert any(file.endswith("licenses/LICENSE") for file in archive.namelist())
        assert any(file.endswith("/README.md") for file in sources.getnames())
        metadata = archive.read(next(file for file in archive.namelist() if file.endswith("/METADATA"))).decode()
    assert files == {file.relative_to(package.parent).as_posix() for file in package.rglob("*") if file.is_file()}
    assert f"{module}/py.typed" in files
    assert "Classifier: Private :: Do Not Upload" in metadata
    for needed, bounds in re.findall(r"(?m)^Requires-Dist: ([\w-]+)([^;\n]*)", metadata):
        assert needed != "audiofeat"
        assert re.search(">=|==", bounds), needed
        assert needed not in MODULES or "<" in bounds, needed


@pytest.mark.parametrize(
    ("url", "packages", "message"),
    [
        (None, ["histlayer"], 'no index named "internal"'),
        ("https://upload.pypi.org/legacy", ["histlayer"], "which is public"),
        ("https://TEST.pypi.org./legacy", ["audiofeat"], "which is public"),
        (None, [], "Name what to publish"),
        (None, ["sonar"], "Choose from histlayer, petl-audiofeat"),
    ],
)
def test_publishing_is_refused_before_anything_is_built(url, packages, message, tmp_path):
    workspace = copy_workspace(tmp_path, url)
    # Offline and with no uv on the path, a guard that failed could still send nothing.
    refusal = nox("publish", "--", *packages, cwd=workspace, succeeds=False, PATH="", UV_OFFLINE="1")
    assert message in refusal.stderr
    assert not (workspace / "dist").exists()


def test_an_upload_needs_the_password_and_never_replaces_a_published_version(index, tmp_path):
    url, store, credentials = index
    workspace = copy_workspace(tmp_path / "workspace", url)
    nox("publish", "--", "histlayer", cwd=workspace, succeeds=False, **credentials | {"UV_PUBLISH_PASSWORD": "wrong"})
    assert not list(store.iterdir())
    for _ in range(2):
        nox("publish", "--", "histlayer", cwd=workspace, **credentials)
    published = {file.name: file.read_bytes() for file in store.iterdir()}
    assert len(published) == 2
    (workspace / "packages/histlayer/src/histlayer/added.py").write_text("")
    nox("publish", "--", "histlayer", cwd=workspace, succeeds=False, **credentials)
    assert {file.name: file.read_bytes() for file in store.iterdir()} == published
