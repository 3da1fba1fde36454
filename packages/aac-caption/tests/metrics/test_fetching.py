import hashlib
import http.server
import json
import os
import threading
import time
from functools import partial

import huggingface_hub
import pytest
from aac_caption import fetch_tools, unavailable_metrics
from aac_caption.metrics import METRICS
from aac_caption.metrics.downloads import from_hub, from_maven, from_url
from aac_caption.metrics.metric import Metric
from aac_caption.metrics.tools import Bundle
from petl_methods.errors import InputError

CONTENT = b"the genuine file"


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    monkeypatch.setenv("AAC_CAPTION_TOOLS", os.fspath(tmp_path / "tools"))
    return tmp_path / "tools"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file behind the metric "local", on a server of this test's own."""
    file = tmp_path / "site" / "tool.jar"
    file.parent.mkdir()
    file.write_bytes(CONTENT)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        download = partial(from_url, f"http://127.0.0.1:{server.server_port}/tool.jar")
        bundle = Bundle("local", {"tool.jar": hashlib.sha256(CONTENT).hexdigest()}, download)
        monkeypatch.setitem(METRICS, "local", Metric("local", print, tools=(bundle,)))
        yield file
        server.shutdown()


def test_a_tool_is_downloaded_only_by_fetch_and_only_once(served, tools):
    assert "not been fetched" in unavailable_metrics("local")["local"]
    assert not tools.exists()
    assert fetch_tools("local") == unavailable_metrics("local") == {}
    served.unlink()
    assert fetch_tools("local") == {}
    assert sorted(path.name for path in tools.glob("local/*")) == ["fetched.json", "tool.jar"]


@pytest.mark.parametrize("damaged", [None, b"the gen"])
def test_a_lost_or_truncated_file_is_named_beforehand_and_fetched_again(damaged, served, tools):
    fetch_tools("local")
    file = tools / "local/tool.jar"
    file.write_bytes(damaged) if damaged else file.unlink()
    assert "tool.jar is missing or damaged" in unavailable_metrics("local")["local"]
    assert fetch_tools("local") == {}
    assert file.read_bytes() == CONTENT


def test_a_changed_file_that_cannot_be_replaced_stops_being_ready(served, tools):
    fetch_tools("local")
    (tools / "local/tool.jar").write_bytes(CONTENT.upper())
    served.unlink()
    assert "cannot be had" in fetch_tools("local")["local"]
    assert "local" in unavailable_metrics("local")


def test_a_download_with_the_wrong_hash_is_refused_and_not_kept(served, tools):
    served.write_bytes(b"a login page")
    assert "its SHA-256 must be" in fetch_tools("local,bleu_1")["local"]
    assert list(tools.glob("local/*")) == []


def test_a_source_folder_replaces_the_network(served, tmp_path):
    source = tmp_path / "stick"
    (source / "deep/down").mkdir(parents=True)
    assert "has no local/tool.jar" in fetch_tools("local", source)["local"]
    (source / "tool.jar").write_bytes(b"another version")
    served.rename(source / "deep/down/tool.jar")
    assert fetch_tools("local", source) == {}
    with pytest.raises(InputError, match="not a folder"):
        fetch_tools("local", source / "nowhere")


def test_a_record_from_a_newer_version_is_not_trusted(served, tools):
    fetch_tools("local")
    record = tools / "local/fetched.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    assert "newer aac-caption" in unavailable_metrics("local")["local"]


def test_another_model_is_never_taken_for_sentence_berts(tmp_path, tools):
    model = tmp_path / "models/all-MiniLM-L6-v2"
    (model / "1_Pooling").mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "tokenizer.json", "1_Pooling/config.json"):
        (model / name).write_text(name)
    assert "has no paraphrase-TinyBERT-L6-v2" in fetch_tools("sbert_sim", model.parent)["sbert_sim"]
    model.rename(model.with_name("paraphrase-TinyBERT-L6-v2"))
    assert fetch_tools("sbert_sim", model.parent) == {}
    assert (tools / "paraphrase-TinyBERT-L6-v2/config.json").read_text() == "config.json"


def test_meteors_files_come_from_the_installed_pycocoevalcap(tools):
    assert "fetch" not in fetch_tools("meteor").get("meteor", "")
    assert (tools / "meteor/meteor-1.5.jar").stat().st_size == 6_318_693


def test_a_missing_or_failing_maven_is_a_message(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    with pytest.raises(InputError, match=r"Maven \(mvn\) is needed to get a:b:1.*`source`"):
        from_maven(["a:b:1"], tmp_path)
    (tmp_path / "mvn").write_text("#!/bin/sh\necho '[ERROR] no such artifact'; exit 1")
    (tmp_path / "mvn").chmod(0o755)
    with pytest.raises(InputError, match="no such artifact"):
        from_maven(["a:b:1"], tmp_path)


class Dropping(http.server.BaseHTTPRequestHandler):
    """Promises more of a file than it sends."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"Content-Length": "1000", "ETag": '"abc"', "X-Repo-Commit": "a" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.mark.parametrize("source", ["url", "hub"])
def test_a_download_that_drops_is_one_line_and_leaves_nothing(source, tmp_path, tools, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Dropping) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        local = partial(huggingface_hub.hf_hub_download, endpoint=address, cache_dir=tmp_path / "hub", token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", local)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(time, "sleep", lambda _: None)
        download = (
            partial(from_url, f"{address}/tool.jar")
            if source == "url"
            else partial(from_hub, "a/b", ["tool.jar"], None)
        )
        bundle = Bundle("local", {"tool.jar": hashlib.sha256(CONTENT).hexdigest()}, download)
        monkeypatch.setitem(METRICS, "local", Metric("local", print, tools=(bundle,)))
        reason = fetch_tools("local")["local"]
        server.shutdown()
    assert "cannot be had" in reason
    assert "\n" not in reason
    assert list(tools.glob("local/*")) == []
