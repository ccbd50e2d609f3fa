"""Scratch servers on loopback that stand in for: a Kafka broker, cloud storage, Snowflake, Oracle, Sybase ASE."""

import base64
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Self

import oracledb

import ase_sql
from servers import HOST, START_SECONDS, Postgres, free_port

# For `mirror.py`'s names in lower case, and what the Mirror lacks.
CATALOG = """
    DO $$ BEGIN
        EXECUTE replace(pg_get_functiondef('sys.ora_name'::regproc), 'ELSE $1', 'ELSE rtrim($1, ''~'')');
        EXECUTE replace(pg_get_functiondef('sys.ora_type_name'::regproc),
            'CASE $1', 'CASE $1 WHEN ''xml'' THEN ''XMLTYPE''');
    END $$;
    CREATE FUNCTION sys.sys_extract_utc(ora_tstz) RETURNS timestamp RETURN $1.utc AT TIME ZONE 'UTC';
    CREATE FUNCTION sys.sys_extract_utc(timestamptz) RETURNS timestamp RETURN $1 AT TIME ZONE 'UTC';
    CREATE VIEW sys."gv$transaction" AS SELECT 1 AS inst_id, backend_xid::text AS xidusn, 0 AS xidslot, 0 AS xidsqn
        FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND datname = current_database()"""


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
        environment = os.environ | {"TMPDIR": str(self.folder)} | self.environment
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

    def stop(self) -> None:
        """It saves what it holds as it stops."""
        self.process.terminate()
        self.process.wait()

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


class Fakesnow(Service):
    """It speaks Snowflake's protocol, and runs the statements on DuckDB."""

    environment = {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}

    def command(self) -> list[str]:
        place = ["--host", HOST, "--port", str(self.port), "--no-access-log"]
        return [sys.executable, "-m", "uvicorn", "--app-dir", str(Path(__file__).parent), "fakesnow_app:app", *place]

    def url(self, database: str, address: str = "") -> str:
        return f"snowflake://me:made-up@{address or self.address}/{database}?protocol=http&account=test"


class Mirror(Service):
    """It stands in for Oracle, on a database of a PostgreSQL server."""

    users, password = [f"U{number}" for number in range(6)], "made_up"
    environment = {"MIRROR_USERS": ",".join(map(f"{{}}:{password}".format, users))}

    def __init__(self, postgres: Postgres, options: Sequence[str] = ("--encryption", "accepted")) -> None:
        self.postgres, self.options, self.database = postgres, options, f"mirror_{free_port()}"
        with postgres.connect() as admin:
            admin.execute(f"CREATE DATABASE {self.database}")
            for setting in ["timezone = UTC", "datestyle = ISO", "intervalstyle = postgres", "extra_float_digits = 3"]:
                admin.execute(f"ALTER DATABASE {self.database} SET {setting}")

    def command(self) -> list[str]:
        program, place = str(Path(__file__).with_name("mirror.py")), ["--host", HOST, "--port", str(self.port)]
        return [sys.executable, program, *place, *self.options, "postgres", self.postgres.url(self.database)]

    def answers(self) -> bool:
        """A probe would start a session, and two first ones race."""
        return "listening" in (self.folder / "log").read_text()

    def start(self) -> None:
        super().start()
        # The first session installs the catalog.
        oracledb.connect(user=self.users[0], password=self.password, dsn=f"{self.address}/mirror").close()
        with self.postgres.connect(self.database) as admin:
            admin.execute(CATALOG)

    def url(self, user: str) -> str:
        return f"oracle://{user}:{self.password}@{self.address}/mirror"


class Ase(Service):
    """It stands in for Sybase ASE, on the databases of a PostgreSQL server."""

    def __init__(self, postgres: Postgres, charset: str = "utf8") -> None:
        self.postgres, self.charset = postgres, charset

    def command(self) -> list[str]:
        program = str(Path(__file__).with_name("ase_server.py"))
        return [sys.executable, program, str(self.port), self.postgres.url(), self.charset]

    def create(self, database: str) -> str:
        """Makes a database, and gives its URL."""
        with self.postgres.connect() as admin:
            admin.execute(f"CREATE DATABASE {database}")
        with self.postgres.connect(database) as admin:
            admin.execute(ase_sql.CATALOG.encode())
        return f"sybase://sa:made_up@{self.address}/{database}"
