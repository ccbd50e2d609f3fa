"""Scratch PostgreSQL and MySQL servers on loopback, for the tests and the benchmark.

`scripts/setup` says where their programs are, in INTACT_POSTGRES_BIN and INTACT_MYSQL_BIN.
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import psycopg
import pymysql
import trustme
from pymysql.constants import CLIENT

HOST = "127.0.0.1"
START_SECONDS = 120


def free_port() -> int:
    """It is below those that outgoing connections get, so none of them takes it while its server restarts."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port := 10_000 + secrets.randbelow(22_000)))
            return port


class Server(ABC):
    """Runs from `with` to its end, in a folder that is then removed. Its certificate is for `localhost`."""

    variable: str
    stop_signal: signal.Signals

    def __init__(self, options: Sequence[str] = ()) -> None:
        self.programs = Path(os.environ[self.variable])
        self.options = list(options)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="intact-server-"))
        self.data = self.folder / "data"
        self.authority = trustme.CA()
        self.root_certificate = self.folder / "ca.pem"
        # PostgreSQL will not run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self) -> Self:
        certificate = self.authority.issue_cert("localhost")
        self.authority.cert_pem.write_to_path(self.root_certificate)
        certificate.cert_chain_pems[0].write_to_path(self.folder / "cert.pem")
        certificate.private_key_pem.write_to_path(self.folder / "key.pem")
        (self.folder / "key.pem").chmod(0o600)
        if self.user:
            for path in [self.folder, *self.folder.iterdir()]:
                shutil.chown(path, self.user)
        self.log = (self.folder / "log").open("w")
        self.initialise()
        self.start()
        return self

    def start(self) -> None:
        self.process = self.launch(self.command())
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.1)

    def crash(self) -> None:
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __exit__(self, *_: object) -> None:
        self.crash()
        self.log.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, user=self.user, cwd=self.folder, stdout=self.log, stderr=self.log)

    def answers(self) -> bool:
        try:
            self.connect().close()
        except (psycopg.OperationalError, pymysql.OperationalError):
            return False
        return True

    def initialise(self) -> None:
        if self.launch(self.initialiser()).wait():
            raise RuntimeError(f"the server could not be set up:\n{(self.folder / 'log').read_text()}")

    @abstractmethod
    def initialiser(self) -> list[str | Path]: ...

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    @abstractmethod
    def connect(self, database: str = "") -> Any: ...

    @abstractmethod
    def url(self, database: str = "") -> str: ...


class Postgres(Server):
    """`postgres` needs no password. Every other role does, and `by_certificate` needs a certificate."""

    variable = "INTACT_POSTGRES_BIN"
    stop_signal = signal.SIGQUIT
    LOGGED = ("wal_level=logical", "max_replication_slots=50")

    def initialiser(self) -> list[str | Path]:
        return [self.programs / "initdb", "-D", self.data, "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"]

    def command(self) -> list[str | Path]:
        (self.data / "pg_hba.conf").write_text(
            f"host all postgres {HOST}/32 trust\n"
            f"hostssl all by_certificate {HOST}/32 cert\n"
            f"hostnossl all only_tls {HOST}/32 reject\n"
            f"host all all {HOST}/32 scram-sha-256\n"
        )
        settings = [
            f"listen_addresses={HOST}",
            f"port={self.port}",
            "unix_socket_directories=",
            "ssl=on",
            f"ssl_ca_file={self.root_certificate}",
            f"ssl_cert_file={self.folder}/cert.pem",
            f"ssl_key_file={self.folder}/key.pem",
        ]
        return [self.programs / "postgres", "-D", self.data, *(f"--{setting}" for setting in settings + self.options)]

    def connect(self, database: str = "") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(database or "postgres"), autocommit=True, client_encoding="UTF8")

    def url(self, database: str = "") -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"


class MySql(Server):
    """MySQL or MariaDB. `root` needs no password."""

    variable = "INTACT_MYSQL_BIN"
    stop_signal = signal.SIGKILL
    LOGGED = ("log-bin=binlog", "server-id=1", "binlog-format=ROW")
    # A killed server still loses nothing; only a power cut would.
    QUICK = ("innodb-flush-method=nosync", "innodb-doublewrite=0")

    @property
    def mariadb(self) -> bool:
        return (self.programs / "mariadbd").exists()

    def base(self) -> list[str | Path]:
        # As it starts, MariaDB removes every temporary table in its tmpdir. Another server that is using one crashes.
        folders = [f"--datadir={self.data}", f"--tmpdir={self.folder}"]
        return [self.programs / ("mariadbd" if self.mariadb else "mysqld"), "--no-defaults", *folders]

    def initialiser(self) -> list[str | Path]:
        if not self.mariadb:
            return [
                *self.base(),
                "--initialize-insecure",
                "--auto-generate-certs=OFF",
                *(f"--{it}" for it in self.QUICK),
            ]
        installer = shutil.which("mariadb-install-db", path=f"{self.programs}:{self.programs.parent}/bin")
        return [str(installer), *self.base()[1:], "--auth-root-authentication-method=normal", "--skip-test-db"]

    def command(self) -> list[str | Path]:
        settings = [
            f"bind-address={HOST}",
            f"port={self.port}",
            f"socket={self.folder}/socket",
            "loose-mysqlx=OFF",
            "log-bin=binlog" if "log-bin=binlog" in self.options else "skip-log-bin",
            "local-infile=1",
            "max-allowed-packet=64M",
            "character-set-server=utf8mb4",
            f"ssl-ca={self.root_certificate}",
            f"ssl-cert={self.folder}/cert.pem",
            f"ssl-key={self.folder}/key.pem",
        ]
        return [*self.base(), *(f"--{setting}" for setting in settings + self.options)]

    def connect(self, database: str = "") -> "pymysql.Connection[Any]":
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user="root",
            database=database or None,
            charset="utf8mb4",
            autocommit=True,
            # It would read the system's certificates anew for each connection.
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )

    def url(self, database: str = "") -> str:
        return f"mysql://root@{HOST}:{self.port}/{database}"
