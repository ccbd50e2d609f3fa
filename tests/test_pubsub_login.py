"""How Pub/Sub is asked for permissions, against a mock of its REST interface, with a key file made here."""

import base64
import http.server
import json
import threading

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from command import intact
from following import numbers
from servers import HOST


class Permissions(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        claims = base64.urlsafe_b64decode(self.headers["authorization"].split(".")[1] + "==")
        assert json.loads(claims)["iss"] == "copier@shop.example"
        code, body = {
            "/v1/projects/shop/topics/open:testIamPermissions": (200, asked),
            "/v1/projects/shop/topics/closed:testIamPermissions": (200, {}),
        }.get(self.path.split("?")[0], (404, {"error": {"code": 404, "message": "no", "status": "NOT_FOUND"}}))
        self.send_response(code)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def plan(new, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "copier@shop.example", "project_id": "shop"}
    (tmp_path / "key.json").write_text(json.dumps({**account, "private_key": key.decode(), "private_key_id": "1"}))
    source = new("sqlite")
    for table in ["open", "closed", "gone"]:
        numbers(source, table=table)
    with http.server.HTTPServer((HOST, 0), Permissions) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"pubsub://shop?endpoint=http://{HOST}:{server.server_port}&state={tmp_path}"

        def run(*words, file="key.json", code):
            env = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / file), "PUBSUB_EMULATOR_HOST": ""}
            return intact("plan", source, url, *words, code=code, env=env).stderr

        yield run
        server.shutdown()


def test_the_plan_names_each_topic_that_is_missing_or_closed(plan):
    assert "to this account: closed, gone" in plan(code=3)
    assert plan("--table", "open", code=0) == ""


def test_a_key_file_that_is_not_there_is_named(plan):
    assert "GOOGLE_APPLICATION_CREDENTIALS" in plan(file="other.json", code=1)
