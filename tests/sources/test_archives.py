"""The real hub client against a local server that speaks the little of the hub's protocol that it needs."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import pytest
from huggingface_hub import HfFileSystem, constants, hf_hub_url

from benchmarks.simulated.dove import write_lite
from coupled.records.errors import UserError
from coupled.sources.dove import is_dove, read_dove

REPO = "maker/DOVE_Lite"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        url, root = urlsplit(self.path), self.server.root
        path = unquote(url.path)
        if REPO not in path:
            self.answer(b"{}", 401, {"X-Error-Code": "GatedRepo"})
        elif "/resolve/main/" in path:
            name = path.partition("/resolve/main/")[2]
            self.server.fetched.add(name)
            start, end = re.findall(r"\d+", self.headers["Range"])
            self.answer((root / name).read_bytes()[int(start) : int(end) + 1], 206)
        elif "/tree/main" in path:
            folder = root / path.partition("/tree/main")[2].strip("/")
            self.describe(folder.glob("**/*" if "recursive=true" in url.query.lower() else "*"))
        else:
            self.answer(json.dumps({"id": REPO, "sha": "0" * 40}).encode())

    def do_POST(self):
        asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        self.describe(self.server.root / name for name in asked)

    def describe(self, paths):
        entries = [
            {"type": "file" if path.is_file() else "directory", "oid": "0", "size": path.stat().st_size}
            | {"path": path.relative_to(self.server.root).as_posix()}
            for path in paths
        ]
        self.answer(json.dumps(entries).encode())

    def answer(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    write_lite(tmp_path, {"maker/tiny-1B": 0.5}, ["art", "law"], questions=3, formats=12)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.fetched = tmp_path, set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        HfFileSystem.clear_instance_cache()
        assert HfFileSystem().endpoint == address and hf_hub_url(REPO, "x", endpoint=address).startswith(
            address
        )
        yield server
        server.shutdown()
    HfFileSystem.clear_instance_cache()


@pytest.mark.parametrize("below", ["", "/tiny-1B/en", "/tiny-1B/en/0_shot/mmlu.law.parquet"])
def test_the_hub_reads_as_a_folder_does_and_sends_only_the_wanted_files(hub, below):
    source, where = f"hf://datasets/{REPO}{below}", {"subject": "law"}
    assert is_dove(source)
    pd.testing.assert_frame_equal(read_dove(source, where), read_dove(str(hub.root), where))
    assert hub.fetched == {"tiny-1B/en/0_shot/mmlu.law.parquet"}


def test_a_gated_collection_names_the_cure(hub):
    with pytest.raises(UserError, match="accept its terms"):
        read_dove("hf://datasets/other/DOVE")
