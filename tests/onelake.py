"""Imitates OneLake on a folder, by Microsoft's documents: the calls for blobs, and the rename of ADLS Gen2."""

import re
import threading
from email.utils import formatdate
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from buckets import Web

TOKEN = "made-up-token"
MISSING = 404, {}, b"<Error><Code>BlobNotFound</Code></Error>"


def facts(path):
    own = path.stat()
    return {"Last-Modified": formatdate(own.st_mtime, usegmt=True), "Etag": f'"{own.st_mtime_ns}"'}


class OneLake(Web):
    """The folder is the workspace. `mishap` may answer a request in its place, or have its answer `lost`."""

    def __init__(self, folder):
        self.folder, self.blocks, self.lock, self.mishap = folder, {}, threading.Lock(), lambda request: None
        super().__init__()
        self.environment = {"AZURE_STORAGE_ENDPOINT": f"http://{self.address}", "AZURE_STORAGE_TOKEN": TOKEN}

    def file(self, path):
        workspace, _, inner = unquote(path).lstrip("/").partition("/")
        assert workspace == "my work"
        return self.folder / inner

    def answer(self, request, body):
        if request.headers["authorization"] != f"Bearer {TOKEN}":
            return 401, {}, b""
        with self.lock:
            mishap = self.mishap(request)
            answer = (mishap, {}, b"") if isinstance(mishap, int) else self.act(request, body)
            return None if mishap == "lost" else answer

    def act(self, request, body):
        url = urlsplit(request.path)
        file, query = self.file(url.path), {name: values[0] for name, values in parse_qs(url.query).items()}
        if query.get("comp") == "list":
            return 200, {}, self.listing(self.folder / query["prefix"]).encode()
        if request.command == "PUT":
            return self.put(file, query, request.headers, body)
        if request.command == "POST" or not file.is_file():
            return MISSING
        if request.command == "DELETE":
            file.unlink()
            return 202, {}, b""
        return 200, facts(file), file.read_bytes()

    def put(self, file, query, headers, body):
        if source := headers["x-ms-rename-source"]:
            if not self.file(source).exists() or file.exists():
                return 409 if file.exists() else 404, {}, b""
            self.file(source).rename(file)
            return 201, {}, b""
        assert file.name.startswith("_"), "a data file gets its name by a rename"
        file.parent.mkdir(parents=True, exist_ok=True)
        if query.get("comp") == "block":
            self.blocks[query["blockid"]] = body
            # With folders, a file shows from its first block on.
            file.touch()
            return 201, {}, b""
        if query.get("comp") == "blocklist":
            body = b"".join(self.blocks[block] for block in re.findall("<Uncommitted>(.*?)<", body.decode()))
        (whole := self.folder / "whole").write_bytes(body)
        whole.rename(file)
        return 201, facts(file), b""

    def listing(self, folder):
        blobs = ""
        for path in folder.glob("*"):
            try:
                own = facts(path) | {"Content-Length": path.stat().st_size, "Content-Type": "application/octet-stream"}
            except FileNotFoundError:
                continue
            own["ResourceType"] = "directory" if path.is_dir() else "file"
            properties = "".join(f"<{name}>{value}</{name}>" for name, value in own.items())
            name = escape(str(path.relative_to(self.folder)))
            blobs += f"<Blob><Name>{name}</Name><Properties>{properties}</Properties></Blob>"
        return f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>"
