"""What can happen to a run: a network that fails, and a disk that fills."""

import contextlib
import errno
import shutil
import socket
import subprocess
import threading

import pytest

from servers import HOST


class Relay:
    """Stands between Intact and a server on loopback, without TLS."""

    def __init__(self, server):
        self.port, self.listener = server.port, socket.create_server((HOST, 0))
        self.pairs, self.unnoticed, self.commits_to_pass, self.has_lost = [], set(), None, False
        # The request with these words is the last to arrive before a cut, of which the server is not told.
        self.last_words = None
        # These bytes of an answer do not arrive.
        self.swallowed = b""
        # Whether a request has had these words.
        self.noted, self.has_noted = None, False
        threading.Thread(target=self.accept, daemon=True).start()

    def url(self, store):
        plain = "sslmode=disable" if store.engine == "postgres" else "ssl-mode=disabled"
        return store.url.replace(f":{self.port}/", f":{self.listener.getsockname()[1]}/") + f"?{plain}"

    def accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                try:
                    server = socket.create_connection((HOST, self.port))
                except OSError:
                    client.close()
                    continue
                self.pairs.append((client, server))
                doomed = threading.Event()
                for ends in [(client, server, True), (server, client, False)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=(*ends, doomed), daemon=True).start()

    def carry(self, origin, destination, is_request, doomed):
        with contextlib.suppress(OSError):
            while (data := origin.recv(1 << 16)) and (is_request or not doomed.is_set()):
                if is_request and self.commits_to_pass is not None and self.is_commit(data):
                    self.commits_to_pass -= 1
                    if self.commits_to_pass == -1:
                        self.has_lost = True
                        doomed.set()
                if is_request and self.last_words and self.last_words in data:
                    self.last_words, self.has_lost = None, True
                    self.cut(tells_server=False)
                if is_request and self.noted and self.noted in data:
                    self.has_noted = True
                destination.sendall(data if is_request else data.replace(self.swallowed, b""))
        self.shut({origin, destination} - self.unnoticed)

    @staticmethod
    def is_commit(data):
        """The rest commit by themselves on MySQL, or outside a transaction."""
        verbs = (b"COMMIT", b"RENAME", b"CREATE", b"DROP", b"DELETE")
        return data[5:].startswith(verbs) or data.endswith(b"; COMMIT\0")

    @staticmethod
    def shut(ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut(self, tells_server=True):
        """A server that is not told keeps the sessions, with their locks and open transactions."""
        pairs = list(self.pairs)
        self.unnoticed |= {server for _, server in pairs if not tells_server}
        self.shut(client for client, _ in pairs)

    def reset(self):
        ends, self.pairs, self.unnoticed = [end for pair in self.pairs for end in pair], [], set()
        self.commits_to_pass, self.last_words, self.has_lost = None, None, False
        self.shut(ends)
        for end in ends:
            end.close()

    def close(self):
        self.shut([self.listener])
        self.listener.close()
        self.reset()


class Disk:
    """A small file system of its own, over a folder."""

    def __init__(self, folder, owner=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.filler = folder, folder / "filler"
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", folder]).returncode:
            pytest.skip("filling a disk needs the right to mount one")
        if owner:
            shutil.chown(folder, owner)

    def fill(self):
        with pytest.raises(OSError) as full, self.filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self.filler.unlink()

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
