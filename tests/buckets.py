"""Buckets, read with each maker's own client; and a network between them and Intact that throttles and fails."""

import contextlib
import http.client
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pyarrow.parquet as pq
from azure.storage.blob import ContainerClient

from servers import HOST


class Bucket:
    def table(self, start):
        """The rows of all the Parquet files whose names start so."""
        files = [pq.read_table(io.BytesIO(self.get(name))) for name in self.names(start) if name.endswith(".parquet")]
        return sorted(tuple(row.values()) for file in files for row in file.to_pylist())


class S3(Bucket):
    def __init__(self, server, name):
        self.server, self.name, self.root = server, name, f"s3://{name}"
        login = {"aws_access_key_id": server.user, "aws_secret_access_key": server.password, "region_name": "us-east-1"}
        self.client = boto3.client("s3", endpoint_url=f"http://{server.address}", **login)
        self.client.create_bucket(Bucket=name)

    def environment(self, address):
        login = {"AWS_ACCESS_KEY_ID": self.server.user, "AWS_SECRET_ACCESS_KEY": self.server.password}
        return {"AWS_ENDPOINT_URL": f"http://{address}", **login}

    def names(self, start=""):
        return [own["Key"] for own in self.client.list_objects_v2(Bucket=self.name, Prefix=start).get("Contents", [])]

    def get(self, name):
        return self.client.get_object(Bucket=self.name, Key=name)["Body"].read()

    def put(self, name, body):
        self.client.put_object(Bucket=self.name, Key=name, Body=body)

    def open_uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])

    def allow_anyone(self, actions):
        resources = [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"]
        statement = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": actions, "Resource": resources}
        self.client.put_bucket_policy(
            Bucket=self.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        )


class Google(S3):
    """Google's XML API follows S3's, but for how a request is signed. So anyone may use this bucket."""

    def __init__(self, server, name):
        super().__init__(server, name)
        self.root = f"gs://{name}"
        self.allow_anyone(["s3:*"])

    def environment(self, address):
        key = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
        return {
            "GOOGLE_BASE_URL": f"http://{address}",
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(key),
            "GOOGLE_SKIP_SIGNATURE": "true",
        }


class Azure(Bucket):
    def __init__(self, server, name):
        self.server, self.name, self.root = server, name, f"az://{name}"
        (text,) = self.environment(server.address).values()
        self.client = ContainerClient.from_connection_string(text, name)
        self.client.create_container()

    def environment(self, address):
        login = f"AccountName={self.server.account};AccountKey={self.server.key}"
        return {"AZURE_STORAGE_CONNECTION_STRING": f"{login};BlobEndpoint=http://{address}/{self.server.account};"}

    def names(self, start=""):
        return list(self.client.list_blob_names(name_starts_with=start or None))

    def get(self, name):
        return self.client.download_blob(name).readall()

    def put(self, name, body):
        self.client.upload_blob(name, body, overwrite=True)

    def open_uploads(self):
        """Azure keeps none, only blocks that expire."""
        return []


class Handler(BaseHTTPRequestHandler):
    """Gives each request to its server's `answer`, which returns a status, headers and a body, or None to hang up."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        answer = self.server.answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.address = f"{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Gate(Web):
    """Passes requests on to a server, but for those that `decide` answers with a status, or with `cut`."""

    def __init__(self, server, decide=lambda request: None):
        self.behind, self.decide, self.requests = server, decide, []
        super().__init__()

    def answer(self, request, body):
        self.requests.append((request.command, request.path, request.headers.get("range"), len(body)))
        if verdict := self.decide(request):
            quoted = f"<Error><Code>TurnedDown</Code><Request>{request.headers}</Request></Error>"
            return None if verdict == "cut" else (verdict, {}, quoted.encode())
        with contextlib.closing(http.client.HTTPConnection(HOST, self.behind.port)) as connection:
            connection.request(request.command, request.path, body, dict(request.headers))
            answer = connection.getresponse()
            headers = {
                name.lower(): value for name, value in answer.getheaders() if name.lower() != "transfer-encoding"
            }
            return answer.status, headers, answer.read()
