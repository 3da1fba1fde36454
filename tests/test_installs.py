"""The packages as a consumer gets them: from an index, from wheels and from git, far from the checkout.

From the index, each task package runs its default job as it is. From wheels and git the jobs are cut short, unless
AUDIO_PETL_FULL_JOBS is set.
"""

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


@pytest.fixture
def consumer(tmp_path):
    (folder := tmp_path / "consumer").mkdir()
    call("uv", "venv", "--python", sys.executable, cwd=folder)
    yield folder
    shutil.rmtree(folder / ".venv")  # gigabytes, where uv cannot link to its cache


def check_install(folder, *, whole_jobs=False):
    programs = folder / ".venv" / ("Scripts" if os.name == "nt" else "bin")
    found = json.loads(call(programs / "python", "-c", INSPECT, *MODULES.values(), cwd=folder).stdout)
    for name, module in MODULES.items():
        owners, origin = found[module]
        assert owners == [name]
        assert Path(origin).is_relative_to(folder)

    whole_jobs = whole_jobs or bool(os.environ.get("AUDIO_PETL_FULL_JOBS"))
    options = {"cwd": folder, "AUDIOFEAT_CACHE": str(folder / "cache")}
    sonar = call(programs / "sonar-cls", "train", *([] if whole_jobs else ["--method=linear"]), **options)
    (metrics,) = (json.loads(path.read_bytes()) for path in folder.glob("runs/*/metrics.json"))
    assert "Synthetic test data" in sonar.stdout
    assert (metrics["backbone"], metrics["split"]["kind"]) == ("facebook/dinov2-small", "vessel")
    assert 0.45 < metrics["test"]["accuracy"] < 1  # Chance is 0.25.

    captions = call(programs / "aac-caption", "demo", *([] if whole_jobs else ["--scenes=48"]), **options)
    tuning = json.loads((folder / "runs/caption-demo/generic/tunings/animals/metrics.json").read_bytes())
    assert "SYNTHETIC" in captions.stdout
    assert tuning["test"]["domain"]["rouge_l"] > (0.7 if whole_jobs else 0)


def test_all_five_are_published_and_a_consumer_who_pins_them_runs_both_default_jobs(index, consumer, locked, tmp_path):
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
    check_install(consumer, whole_jobs=True)


def test_the_built_wheels_run_both_jobs(built, consumer, locked):
    call("uv", "pip", "install", "--constraints", locked, *built.glob("*.whl"), cwd=consumer)
    check_install(consumer)


def test_a_git_url_brings_the_siblings_and_runs_both_jobs(consumer, locked, tmp_path):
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
