"""Downloading by name, from a stand-in for the Hugging Face Hub on the loopback interface."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from tests.support import command, python

pytest.importorskip("huggingface_hub")
pytest.importorskip("tokenizers")


@pytest.fixture
def hub(trained, tmp_path):
    """Yields a function that translates by a model's name, and the requests."""
    assert command("export", trained, "--format", "marian", "--out", tmp_path / "model").status == 0
    files = {("open", path.name): path.read_bytes() for path in (tmp_path / "model").iterdir()}
    del files["open", "generation_config.json"]
    files["mamba", "config.json"] = json.dumps({"model_type": "mamba"}).encode()
    files |= {("pickled", name): body for (model, name), body in files.items() if model == "open"}
    files |= {("mirrored", name): body for (model, name), body in files.items() if model == "open"}
    commits = {"main": "a" * 40, "refs/pr/4": "b" * 40}  # only the second has the weights of team/pickled
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, model, _, revision, name = map(unquote, self.path.split("/"))
            asked.append(name)
            commit = commits.get(revision, revision)
            is_pickled = (model, name, commit) == ("pickled", "model.safetensors", commits["main"])
            body = b"" if is_pickled else files.get((model, name), b"")
            error = {"gated": "GatedRepo", "absent": "RepoNotFound"}.get(model, "" if body else "EntryNotFound")
            error = error if commit in commits.values() else "RevisionNotFound"
            self.send_response({"": 200, "EntryNotFound": 404, "RevisionNotFound": 404}.get(error, 401))
            headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}
            headers = {} if error and model == "mirrored" else headers  # a bare 404
            for header in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1", "HF_TOKEN": ""}
        env |= {"HF_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}

        def translate(name, **more):
            arguments = "-m", "minitransformer.translate", name, "--device", "cpu"
            return python(*arguments, stdin=b"The dog sleeps.\n", env=env | more)

        yield translate, asked
        server.shutdown()


@pytest.mark.parametrize("name", ["hf:team/open", "hf:team/mirrored"])
def test_a_model_is_downloaded_once_and_then_works_offline(hub, trained, name):
    translate, asked = hub
    first = translate(name)
    assert first.out == command("translate", trained, stdin=b"The dog sleeps.\n").out
    assert f"Downloading model.safetensors of {name}" in first.err
    asked.clear()
    assert translate(name) == (0, first.out, "") and not asked


def test_a_model_from_hf_download_works_offline(hub, tmp_path):
    translate, asked = hub
    first = translate("hf:team/open")
    shutil.rmtree(tmp_path / "cache/models--team--open/.no_exist")  # `hf download` asks only for files that exist
    (tmp_path / "cache/models--team--open/snapshots" / ("a" * 40) / ".gitattributes").touch()  # and for them all
    asked.clear()
    assert translate("hf:team/open") == translate("hf:team/open", HF_HUB_OFFLINE="1") == (0, first.out, "")
    assert not asked


def test_a_revision_can_be_named(hub):
    translate, _ = hub
    assert "hf:NAME@refs/pr/" in translate("hf:team/pickled").refusal()
    first = translate("hf:team/pickled@refs/pr/4")
    assert first.status == 0 and first.out.strip()
    assert translate("hf:team/pickled@refs/pr/4", HF_HUB_OFFLINE="1") == (0, first.out, "")
    assert "team/pickled has no revision v9" in translate("hf:team/pickled@v9").refusal()


def test_each_failure_names_its_cause(hub):
    translate, asked = hub
    assert "is of the family mamba" in translate("hf:team/mamba").refusal() and "model.safetensors" not in asked
    assert "is gated; accept its terms" in translate("hf:team/gated").refusal()
    assert "the Hub has no model team/absent" in translate("hf:team/absent").refusal()
    assert "is not a model's name" in translate("hf:a/b/c d").refusal()
    assert "check the network" in translate("hf:team/open", HF_HUB_OFFLINE="1").refusal()
