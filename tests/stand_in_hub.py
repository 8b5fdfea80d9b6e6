"""A Hugging Face Hub on localhost, with one repository."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "some/model"


class Hub(ThreadingHTTPServer):
    """`commits` maps a hash to its files. `main` is the first, until `moves_on`."""

    def __init__(self, commits):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.branches = commits, {"main": next(iter(commits))}
        self.moves_on = self.drops_weights = False
        self.bare_refusal = None  # a mirror's status for what it lacks, without the Hub's code
        self.refusals = {}  # by file, or "api": a status, and the Hub's code for it
        self.fetched = []
        self.answers = threading.Event()
        self.answers.set()
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.content = b""
        self.server.answers.wait()
        path = self.path.partition("?")[0]
        _, found, rest = path.partition(f"/{REPOSITORY}")
        kind, revision, self.name = [*rest.split("/", 3)[1:], "", "", ""][:3]
        revision, self.name = revision or "main", self.name or "api"
        commit = self.server.branches.get(revision, revision)
        files = self.server.commits.get(commit, {}) if found else {}
        if self.name in self.server.refusals:
            status, code = self.server.refusals[self.name]
            self.send_response(status)
            self.send_header("X-Error-Code", code)
        elif self.name == "api" and files:
            self.content = json.dumps(_listing(kind, commit, files)).encode()
            self.send_response(200)
        elif self.name in files:
            self.content = files[self.name]
            self.send_response(200)
            self.send_header("ETag", f'"{hashlib.sha256(self.content).hexdigest()}"')
        elif self.server.bare_refusal:
            self.send_response(self.server.bare_refusal)
        else:
            self.send_response(404)
            missing = "Entry" if files else "Revision" if found else "Repo"
            self.send_header("X-Error-Code", f"{missing}NotFound")
        if files:
            self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        hub = self.server
        if self.name != "api":
            hub.fetched.append(self.name)
        dropped = hub.drops_weights and self.name.endswith(".safetensors")
        with suppress(OSError):
            self.wfile.write(self.content[:1000] if dropped else self.content)
        if hub.moves_on and hub.fetched:
            hub.branches["main"] = list(hub.commits)[-1]

    def log_message(self, *_):
        pass


def _listing(kind, commit, files):
    if kind != "tree":
        return {"id": REPOSITORY, "sha": commit, "siblings": [{"rfilename": one} for one in files]}
    return [
        {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for name, data in files.items()
    ]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def serving(commits):
    with Hub(commits) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            hub.answers.set()
            hub.shutdown()
