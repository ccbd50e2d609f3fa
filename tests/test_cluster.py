"""Shards under Spark, and as a Kubernetes Job. With INTACT_CLUSTER, `scripts/setup` installs both."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress

import pytest
import trustme

from command import BINARY, ROOT, intact
from servers import HOST, free_port

needs_cluster = pytest.mark.skipif("INTACT_CLUSTER" not in os.environ, reason="INTACT_CLUSTER is not set")
PIPELINE = """version = 1
# postgres://me:old-hunter2@db/shop
source.url = "postgres://me:${PASSWORD}@db/shop"
targets = [{ url = "${TARGET_URL}" }]
"""
JOB = ["kubernetes", "--shards", "4", "--image", "intact:1"]


def manifest(folder):
    (folder / "intact.toml").write_text(PIPELINE)
    return intact(*JOB, "--secret", "shop", cwd=folder, env={"PASSWORD": "hunter2"}).stdout


def test_a_job_has_its_secrets_by_reference_alone(tmp_path):
    text = manifest(tmp_path)
    [container] = json.loads(text)["items"][1]["spec"]["template"]["spec"]["containers"]
    references = [variable["valueFrom"]["secretKeyRef"] for variable in container["env"]]
    assert references == [{"name": "shop", "key": key} for key in ["PASSWORD", "TARGET_URL"]] and "hunter2" not in text
    assert "--secret" in intact(*JOB, cwd=tmp_path, code=2).stderr
    (tmp_path / "intact.toml").write_text(PIPELINE.replace("${PASSWORD}", "hunter2"))
    message = intact(*JOB, "--secret", "shop", cwd=tmp_path, code=2).stderr
    assert "has a password" in message and "hunter2" not in message


@pytest.fixture
def kubernetes(tmp_path):
    """A function that posts to a real API server, which has no nodes."""
    authority, token = trustme.CA(), secrets.token_hex()
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    (tokens := tmp_path / "tokens").write_text(f"{token},tester,1,system:masters\n")
    store, peers, port = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}", free_port()
    etcd = [f"--data-dir={tmp_path / 'etcd'}", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    api = [f"--etcd-servers={store}", f"--bind-address={HOST}", f"--advertise-address={HOST}", f"--secure-port={port}"]
    files = ["tls-cert", "tls-private-key", "service-account-key", "service-account-signing-key"]
    api += [f"--{name}-file={pem}" for name in files] + [f"--token-auth-file={tokens}"]
    api += ["--service-account-issuer=test", "--endpoint-reconciler-type=none"]
    authority.configure_trust(trust := ssl.create_default_context())
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))

    def ask(path, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"https://{HOST}:{port}{path}", body and json.dumps(body).encode(), headers)
        return json.load(client.open(request))

    with ExitStack() as running, (tmp_path / "log").open("w") as log:
        for words in [["etcd", *etcd, f"--listen-peer-urls={peers}"], ["kube-apiserver", *api]]:
            running.callback(running.enter_context(subprocess.Popen(words, stdout=log, stderr=log)).kill)
        for _ in range(300):
            with suppress(OSError):
                ask("/api/v1/namespaces/default")
                break
            time.sleep(0.2)
        yield ask


@needs_cluster
def test_a_real_api_server_accepts_the_job(tmp_path, kubernetes):
    file, job = json.loads(manifest(tmp_path))["items"]
    kubernetes("/api/v1/namespaces/default/configmaps?fieldValidation=Strict", file)
    stored = kubernetes("/apis/batch/v1/namespaces/default/jobs?fieldValidation=Strict", job)["spec"]
    assert (stored["completionMode"], stored["completions"], stored["backoffLimitPerIndex"]) == ("Indexed", 4, 6)


@needs_cluster
def test_four_shards_under_spark_outlive_a_kill(new, tmp_path):
    source = new("postgres").run("""CREATE TABLE t (id int PRIMARY KEY, v text);
        INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 50000) g""")
    # The first try of shard 1 is killed once it has committed a part.
    (program := tmp_path / "intact").write_text(f"""#!{sys.executable}
import os, sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import command
if sys.argv[-1] == "1/4" and not os.path.exists({str(tmp_path / "killed")!r}):
    command.BINARY = {BINARY!r}
    command.killed("part-committed", *sys.argv[1:])
    os.mkdir({str(tmp_path / "killed")!r})
    os.kill(os.getpid(), 9)
os.execv({BINARY!r}, sys.argv)""")
    program.chmod(0o755)
    cluster = ["--master", "local-cluster[2,2,1024]", "-c", "spark.ui.enabled=false", "-c", f"spark.driver.host={HOST}"]
    home = subprocess.check_output([shutil.which("find_spark_home.py")], text=True).strip()
    local = dict.fromkeys(["SPARK_LOCAL_IP", "SPARK_LOCAL_HOSTNAME"], HOST) | {"SPARK_SCALA_VERSION": "2.13"}
    words = ["spark-submit", *cluster, ROOT / "cluster/intact_spark.py", "--shards", "4", "--program", program]
    words += ["copy", source.url, (target := new("postgres")).url, "--part-size", "100kB"]
    env = os.environ | local | {"SPARK_HOME": home, "PYSPARK_PYTHON": sys.executable}
    run = subprocess.run(words, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0 and (tmp_path / "killed").exists(), run.stderr[-4000:]
    intact("verify", source, target)
    assert target.rows() == source.rows() and target.tables() == ["t"]
