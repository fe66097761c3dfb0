import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from coupled.engines import checkpoint
from coupled.records.errors import UserError
from coupled.records.generation import Variant
from tests.fixtures.checkpoints import byte_tokenizer

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    """Answers for one file, and names its errors in the header that the real hub uses."""

    def do_HEAD(self):
        _, _, name, _, revision, _ = self.path.split("/", 5)
        status, code = {"open": (200, ""), "gated": (401, "GatedRepo")}.get(name, (404, "RepoNotFound"))
        if status == 200 and revision not in ("main", COMMIT):
            status, code = 404, "RevisionNotFound"
        self.send_response(status)
        for header in {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": '"e"',
            "Content-Length": 2,
        }.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    yield
    server.shutdown()
    server.server_close()


def test_a_revision_is_pinned_to_its_commit(hub):
    assert checkpoint.pin(Variant("m", "org/open")).revision == COMMIT


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        (Variant("m", "org/gated"), "is gated: accept its terms .* `hf auth login`"),
        (Variant("m", "org/misspelt"), "Check the spelling"),
        (Variant("m", "org/open", revision="v9"), "no revision 'v9'"),
        (Variant("m", "./no/folder"), "no model folder"),
        (Variant("m", "org/open", quantization="int3"), "Unknown quantization"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(hub, variant, message):
    with pytest.raises(UserError, match=message):
        checkpoint.pin(variant)


def test_a_missing_extra_is_named(tiny_llama, monkeypatch):
    monkeypatch.setattr(checkpoint, "find_spec", lambda module: None)
    with pytest.raises(UserError, match=r"needs bitsandbytes.*\[bnb\]"):
        checkpoint.check_variant(Variant("m", str(tiny_llama), quantization="bnb4"))


def test_a_folder_is_known_by_the_content_of_its_model_files(tiny_llama, make_checkpoint, tmp_path):
    def names(folder):
        variant = Variant("m", str(folder))
        return checkpoint.weights_digest(variant), checkpoint.describe(variant)["tokenizer"]

    weights, tokenizer = names(tiny_llama)
    shutil.copytree(tiny_llama, tmp_path, dirs_exist_ok=True)
    (tmp_path / "trainer_state.json").write_text("{}")
    assert names(tmp_path) == (weights, tokenizer)
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    retemplated, retrained = names(tmp_path), names(make_checkpoint(tmp_path, seed=1))
    assert len({weights, retemplated[0], retrained[0]}) == 3 and retrained[1] == tokenizer
    assert names(make_checkpoint(tmp_path, tokenizer=byte_tokenizer(300)))[1] != tokenizer
