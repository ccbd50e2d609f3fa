"""A scratch Kafka broker on loopback, for the tests and the benchmark. It is noida-db, and not Apache Kafka."""

import shutil
import socket
import subprocess
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from typing import Self

from servers import HOST, START_SECONDS, free_port


class Kafka:
    """Runs from `with` to its end, in a folder that is then removed."""

    def __enter__(self) -> Self:
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="intact-server-"))
        self.address = f"{HOST}:{self.port}"
        self.log = (self.folder / "log").open("w")
        self.start()
        return self

    def start(self) -> None:
        # The package's own command would run it as a child, which no signal would reach.
        program = Path(str(files("noida_db") / "noida-db"))
        program.chmod(0o755)
        command = [str(program), "start", "--only", "kafka", "--host", HOST, "--kafka-port", str(self.port)]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=self.log, stderr=self.log)
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the broker did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.05)

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def restart(self) -> None:
        """It saves its messages as it stops."""
        self.process.terminate()
        self.process.wait()
        self.start()

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.log.close()
        shutil.rmtree(self.folder, ignore_errors=True)
