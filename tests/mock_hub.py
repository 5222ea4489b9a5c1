"""A Hugging Face hub on loopback, for the real client to talk to."""

import hashlib
import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(r"/api/\w+/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
_FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")


class Hub:
    """Repositories by name. One named `x/gated` is gated, a file named `cut...` ends early, and one named
    `flaky...` does so the first time.
    """

    def __init__(self):
        self.commits = {}
        self.bytes_sent = Counter()

    def push(self, repository, files, branch="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[repository, branch] = self.commits[repository, commit] = commit, files
        return commit


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=(), length=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        address = urlsplit(self.path)
        if not (found := _API.fullmatch(address.path) or _FILE.fullmatch(address.path)):
            return self.answer(404)
        repository, action, revision, path = found.groups()
        revision = unquote(revision or "main")
        if repository == "x/gated":
            return self.answer(403, headers={"X-Error-Code": "GatedRepo"})
        if (repository, revision) not in self.server.hub.commits:
            return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        commit, files = self.server.hub.commits[repository, revision]
        path, missing = (
            unquote(path or ""),
            {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit},
        )
        entries = {name: {"type": "file", "size": len(data)} for name, data in files.items()}
        for name in files:
            entries |= {
                name[: slash.start()]: {"type": "directory"} for slash in re.finditer("/", name)
            }
        entries = [{"path": name, "oid": "0", **entry} for name, entry in entries.items()]
        if action == "resolve" and path in files:
            first, last = re.findall(r"(\d+)-(\d*)", self.headers.get("Range", "0-"))[0]
            data = files[path][int(first) : int(last or len(files[path])) + 1]
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[path]).hexdigest()}
            cut = ("cut",) if self.server.hub.bytes_sent[path] else ("cut", "flaky")
            sent = data[: len(data) // 2] if path.startswith(cut) else data
            self.server.hub.bytes_sent[path] += len(sent) * (self.command == "GET")
            return self.answer(206 if "Range" in self.headers else 200, sent, headers, len(data))
        if action == "tree":
            deep = parse_qs(address.query).get("recursive", [""])[0].lower() in ("true", "1")
            pattern = re.escape(f"{path}/" if path else "") + (".+" if deep else "[^/]+")
            below = [entry for entry in entries if re.fullmatch(pattern, entry["path"])]
            return self.answer(200, below) if below else self.answer(404, headers=missing)
        if action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            return self.answer(200, [entry for entry in entries if entry["path"] in asked["paths"]])
        if action == "resolve":
            return self.answer(404, headers=missing)
        return self.answer(200, {"id": repository, "sha": commit})

    do_HEAD = do_POST = do_GET


@contextmanager
def serving():
    """Yields the Hub, whose `endpoint` is for $HF_ENDPOINT."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = Hub()
        server.hub.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.hub
        server.shutdown()
