"""Records Intact's conversation with a TDS server, and plays it back where there is none.

A request is matched by all of its bytes, bulk rows included, so a replay fails if anything else is sent.
"""

import base64
import contextlib
import json
import re
import socket
import socketserver
import threading
import zlib
from collections import defaultdict

BATCH, BULK, LOGIN, PRELOGIN = 1, 7, 16, 18
NO_ENCRYPTION = 2


def read_message(stream):
    """Its packets as they came, its type and its content. The type is None once the other side has closed."""
    packets, content = b"", b""
    while len(header := stream.read(8)) == 8:
        body = stream.read(int.from_bytes(header[2:4]) - 8)
        packets, content = packets + header + body, content + body
        if header[1] & 1:
            return packets, header[0], content
    return packets, None, content


def name_of(kind, content):
    """What identifies a request in every run. A login's content, which has the password, is left out."""
    if kind == BATCH:
        sql = content[int.from_bytes(content[:4], "little") :].decode("utf-16-le")
        sql = re.sub(r"'\{[^']*', '[0-9a-f]{16}'", "ENTRY", sql)
        return " ".join(re.sub(r"(?<=_intact_)[0-9a-f]{16}|(?<=intact )\d+", "RUN", sql).split())
    return f"bulk {content.hex()}" if kind == BULK else f"message {kind}"


def restated(content, rewrite):
    """A batch's packets, with its statement rewritten."""
    start = int.from_bytes(content[:4], "little")
    content = content[:start] + rewrite(content[start:].decode("utf-16-le")).encode("utf-16-le")
    pieces = [content[at : at + 2000] for at in range(0, len(content), 2000)]
    return b"".join(
        bytes([BATCH, number == len(pieces)]) + (len(piece) + 8).to_bytes(2) + bytes([0, 0, number, 0]) + piece
        for number, piece in enumerate(pieces, 1)
    )


def without_tls(packets):
    """A client's PRELOGIN, saying that it has no TLS."""
    at = 8
    while packets[at] != 1:
        at += 5
    offset = 8 + int.from_bytes(packets[at + 1 : at + 3])
    return packets[:offset] + bytes([NO_ENCRYPTION]) + packets[offset + 1 :]


@contextlib.contextmanager
def conversation(path, upstream=None, cut=None, rewrite=None, scene=None):
    """Gives a port on loopback. With the address of a server it records to `path`, and without one it replays.

    The connection closes before the end of the answer to a request that starts with `cut`. The server gets each
    statement as `rewrite` makes it. With a `scene`, a list that the caller changes whenever the server's data do, a
    request has one answer in each scene, however often it comes.
    """
    answers, unknown = defaultdict(list, {} if upstream else json.loads(path.read_text())), []

    def keep(name, answer):
        """A scene's answer is stored only if it is not that of the scene before."""
        if scene is None:
            answers[name].append(answer)
        elif not answers[name] or answers[name][-1][0] != scene[0] and answers[name][-1][1] != answer:
            answers[name].append([scene[0], answer])

    def recall(name):
        return answers[name].pop(0) if scene is None else [it for at, it in answers[name] if at <= scene[0]][-1]

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with socket.create_connection(upstream) if upstream else contextlib.nullcontext() as server:
                replies = server and server.makefile("rb")
                while (message := read_message(self.rfile))[1] is not None:
                    packets, kind, content = message
                    name = name_of(kind, content)
                    if server:
                        packets = restated(content, rewrite) if rewrite and kind == BATCH else packets
                        server.sendall(without_tls(packets) if kind == PRELOGIN else packets)
                        answer = read_message(replies)[0]
                        keep(name, base64.b64encode(zlib.compress(answer)).decode())
                    elif answers[name]:
                        answer = zlib.decompress(base64.b64decode(recall(name)))
                    else:
                        return unknown.append(name)
                    if cut and name.startswith(cut):
                        return self.wfile.write(answer[:-40])
                    self.wfile.write(answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            assert not unknown, f"not in {path.name}; record it again with INTACT_RECORD=1: {unknown[0]}"
    if upstream:
        path.write_text(json.dumps(answers, indent=1, sort_keys=True) + "\n")
