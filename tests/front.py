"""What Snowflake does and fakesnow does not, put in front of it. It follows the maker's documents and Python client."""

import base64
import gzip
import http.client
import io
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, urlsplit

import jwt
import pyarrow as pa

from buckets import Web
from servers import HOST

EXPIRED = {"success": False, "code": "390112", "message": "Your session has expired."}
GONE = {"success": False, "code": "390111", "message": "Session no longer exists."}
EMPTY = {"success": True, "data": {"rowtype": [], "rowset": [], "total": 0, "queryResultFormat": "json"}}


def refusal(code, message, state="42000"):
    return {"success": False, "code": code, "message": message, "data": {"sqlState": state}}


def stream(table):
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


class Front(Web):
    """Sessions can be aborted, tokens run out, statements take their time, and large results come in chunks.

    `decide` is given each statement. It may answer it, or return another, or a status, or `lost` for a lost answer.
    `stage` may say where a PUT's file goes; it then returns a function that fetches the file from there.
    """

    def __init__(self, server):
        self.behind, self.decide, self.stage, self.token_uses = server, lambda sql: None, None, 10**9
        self.logins, self.statements, self.renewals, self.aborted = [], [], 0, []
        self.tokens, self.sessions, self.answers, self.chunks, self.staged = {}, {}, {}, {}, {}
        self.numbers, self.lock = itertools.count(1), threading.Lock()
        super().__init__()

    def url(self, store):
        return self.behind.url(store.name, self.address)

    def forward(self, method, path, body, session=None):
        connection = http.client.HTTPConnection(HOST, self.behind.port)
        connection.request(method, path, body, {"Authorization": f'Snowflake Token="{self.sessions.get(session)}"'})
        answer = connection.getresponse().read()
        connection.close()
        return json.loads(answer or "{}")

    def issue(self, session):
        self.tokens[token := f"hush-{next(self.numbers)}"] = [session, self.token_uses]
        return token

    def end(self, session):
        self.forward("POST", "/queries/v1/query-request", '{"sqlText": "ROLLBACK"}', session)
        self.forward("POST", "/session?delete=true", "{}", session)
        self.sessions.pop(session, None)

    def answer(self, request, body):
        url = urlsplit(request.path)
        if url.path.startswith("/chunks/"):
            is_allowed = request.headers["x-amz-server-side-encryption-customer-key"] == "hush-key"
            return (200, {"content-encoding": "gzip"}, self.chunks[url.path]) if is_allowed else (403, {}, b"")
        token = (request.headers["authorization"] or "").partition('"')[2][:-1]
        said = self.serve(url, dict(parse_qsl(url.query)), token, body)
        if isinstance(said, dict):
            return 200, {}, json.dumps(said).encode()
        return None if said == "lost" else (said, {}, b"")

    def serve(self, url, parameters, token, body):
        if url.path.endswith("login-request"):
            return self.log_in(url, parameters, body)
        if url.path.endswith("token-request"):
            self.renewals += 1
            session = self.tokens[json.loads(body)["oldSessionToken"]][0]
            assert token == f"hush-master-{session}"
            return {"success": True, "data": {"sessionToken": self.issue(session), "masterToken": token}}
        session, uses = self.tokens[token]
        if session not in self.sessions:
            return GONE
        if url.path == "/session":
            self.end(session)
            return EMPTY
        if url.path.endswith("abort-request"):
            self.aborted.append(json.loads(body)["requestId"])
            return EMPTY
        if uses == 0:
            return EXPIRED
        self.tokens[token][1] -= 1
        if url.path.endswith("/result"):
            return self.answers[url.path.split("/")[2]]
        return self.query(parameters["requestId"], session, json.loads(body))

    def log_in(self, url, parameters, body):
        self.logins.append(parameters | json.loads(body)["data"])
        if verdict := self.decide("LOGIN"):
            return verdict
        session = next(self.numbers)
        self.sessions[session] = self.forward("POST", url.geturl(), body)["data"]["token"]
        data = {"token": self.issue(session), "masterToken": f"hush-master-{session}", "sessionId": session}
        return {"success": True, "data": data}

    def query(self, name, session, request):
        if name not in self.answers:
            self.statements.append(sql := request["sqlText"])
            verdict = self.decide(sql)
            if isinstance(verdict, dict | int):
                return verdict
            self.answers[name] = self.run(session, request | {"sqlText": sql if verdict in (None, "lost") else verdict})
            if verdict == "lost":
                return verdict
        if len(self.statements) % 3:
            return self.answers[name]
        return {"success": True, "code": "333334", "data": {"getResultUrl": f"/queries/{name}/result"}}

    def run(self, session, request):
        sql = request["sqlText"]
        if aborted := re.fullmatch(r"SELECT SYSTEM\$ABORT_SESSION\((\d+)\)", sql):
            self.end(int(aborted[1]))
            return EMPTY
        for path, fetch in self.staged.pop(session, []) if sql.startswith("COPY") else []:
            self.forward("PUT", path, fetch())
        request["sqlText"] = re.sub(r" AT\(TIMESTAMP => '.*?'::TIMESTAMP_TZ\)", "", sql)
        answer = self.forward("POST", "/queries/v1/query-request", json.dumps(request), session)
        data = answer["data"] or {}
        if self.stage and "stageInfo" in data:
            path = urlsplit(data["stageInfo"]["presignedUrl"]).path
            data["stageInfo"], fetch = self.stage(f"{next(self.numbers)}/", path.rsplit("/", 1)[1])
            self.staged.setdefault(session, []).append((path, fetch))
        if data.get("total", 0) > 100:
            self.cut(data)
        return answer

    def cut(self, data):
        table, chunks = pa.ipc.open_stream(base64.b64decode(data["rowsetBase64"])).read_all(), []
        for first in range(10, table.num_rows, step := table.num_rows // 7):
            self.chunks[path := f"/chunks/{next(self.numbers)}"] = gzip.compress(stream(table.slice(first, step)), 1)
            chunks.append({"url": f"http://{self.address}{path}?signature=hush"})
        data |= {"rowsetBase64": base64.b64encode(stream(table.slice(0, 10))).decode()}
        data |= {"chunks": chunks, "qrmk": "hush-key"}


def claims(token, public_key):
    return jwt.decode(token, public_key, algorithms=["RS256"])
