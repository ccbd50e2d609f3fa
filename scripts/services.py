"""Scratch servers on loopback that need no set-up of their own: a Kafka broker, S3 and Azure's blob storage."""

import base64
import os
import shutil
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from importlib.resources import files
from pathlib import Path
from typing import Self

from servers import HOST, START_SECONDS, free_port


class Service(ABC):
    """Runs from `with` to its end, in a folder that is then removed."""

    environment: dict[str, str] = {}

    @abstractmethod
    def command(self) -> list[str]: ...

    def __enter__(self) -> Self:
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="intact-server-"))
        self.address = f"{HOST}:{self.port}"
        self.log = (self.folder / "log").open("w")
        self.start()
        return self

    def start(self) -> None:
        environment = os.environ | self.environment
        self.process = subprocess.Popen(
            self.command(), cwd=self.folder, env=environment, stdout=self.log, stderr=self.log
        )
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.05)

    def answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def restart(self) -> None:
        """It saves what it holds as it stops."""
        self.process.terminate()
        self.process.wait()
        self.start()

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.log.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class Kafka(Service):
    """It is noida-db, and not Apache Kafka."""

    def command(self) -> list[str]:
        # The package's own command would run it as a child, which no signal would reach.
        program = Path(str(files("noida_db") / "noida-db"))
        program.chmod(0o755)
        return [str(program), "start", "--only", "kafka", "--host", HOST, "--kafka-port", str(self.port)]


class Minio(Service):
    user, password = "intact", "made-up-for-tests"
    environment = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    environment |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off"}

    def command(self) -> list[str]:
        return [os.environ["INTACT_MINIO"], "server", "--certs-dir", "certs", "--address", self.address, "data"]


class Azurite(Service):
    account, key = "intact", base64.b64encode(b"made-up-for-tests").decode()
    environment = {"AZURITE_ACCOUNTS": f"{account}:{key}"}

    def command(self) -> list[str]:
        quiet = ["--disableTelemetry", "--silent", "--skipApiVersionCheck"]
        return [os.environ["INTACT_AZURITE"], "--blobHost", HOST, "--blobPort", str(self.port), *quiet]
