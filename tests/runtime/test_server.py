import http.client
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import everlearn
from everlearn.runtime.server import BODY_BYTES
from trainers.store.manifest import PACKED

SECRET = "fly my secret to Rome"


class Server:
    def __init__(self, folder):
        code = "from everlearn.cli import main; main()"
        line = [sys.executable, "-c", code, "serve", folder, "--port", "0", "--json"]
        self.process = subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        printed = ""
        while not printed.rstrip().endswith("}") and self.process.poll() is None:
            printed += self.process.stdout.readline()
        self.address = json.loads(printed)["url"].removeprefix("http://")

    def ask(self, path, body=None):
        connection = http.client.HTTPConnection(self.address, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data)
        response = connection.getresponse()
        content, kind = response.read(), response.getheader("content-type")
        connection.close()
        return response.status, json.loads(content) if "json" in kind else content

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return "".join(self.process.communicate(timeout=60))


@pytest.fixture(scope="module")
def server(packed):
    started = Server(packed)
    yield started
    assert "secret" not in started.stop() and started.process.returncode == 0


def test_it_answers_one_text_or_many_on_loopback(server, packed):
    expected = [answer.to_json() for answer in everlearn.predict(packed, [SECRET, "hi"], top_k=2)]
    assert server.address.startswith("127.0.0.1:")
    assert server.ask("/predict", {"text": SECRET, "top_k": 2}) == (200, expected[0])
    assert server.ask("/predict", {"texts": [SECRET, "hi"], "top_k": 2}) == (200, expected)
    assert server.ask("/predict", {"texts": []}) == (200, [])
    assert server.ask("/health")[1]["tasks"] == ["travel", "home"]
    assert server.ask("/docs")[0] == 200
    assert "texts" in json.dumps(server.ask("/openapi.json")[1]["paths"]["/predict"])


def test_rasas_clients_get_rasas_form(server, packed, demo):
    text = demo["travel"].train[0].text
    answer, (status, found) = (
        everlearn.predict(packed, text),
        server.ask("/model/parse", {"text": text, "message_id": "1"}),
    )
    assert (status, found["intent"]) == (
        200,
        {"name": answer.intent, "confidence": answer.confidence},
    )
    assert found["intent_ranking"][0] == found["intent"] and len(found["intent_ranking"]) == 8
    spans = [
        (each["entity"], each["value"], each["start"], each["end"]) for each in found["entities"]
    ]
    assert spans == list(answer.slots) != []
    assert server.ask("/model/parse", {"text": " "})[1]["intent"]["name"] == "nlu_fallback"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 422),
        ({"text": 5}, 422),
        ({"text": SECRET, "texts": [SECRET]}, 422),
        ({"text": SECRET, "task": "nope"}, 422),
        ({"text": SECRET, "threshold": 2}, 422),
        ({"txet": SECRET}, 422),
        ({"texts": [SECRET] * 1001}, 422),
        ({"text": SECRET + "\ud83d"}, 422),
        (b"\xff\xfe secret", 422),
        (b"[" * 100_000, 422),
        ({"text": "x" * BODY_BYTES}, 413),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_bad_requests_are_refused(server, body, status):
    assert server.ask("/predict", body)[0] == status


def test_it_takes_up_new_models_and_finishes_its_requests(packed, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "packed")
    server, done = Server(folder), threading.Event()

    def client():
        statuses = set()
        while not done.is_set():
            statuses.add(server.ask("/predict", {"text": SECRET})[0])
        return statuses

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(client) for _ in range(3)]
        try:
            manifest = json.loads((folder / PACKED).read_text())
            (folder / PACKED).write_text("{")
            assert "Still serving the old model" in server.process.stderr.readline()
            manifest["model"]["state"] = f"state-{'0' * 20}"
            (folder / PACKED).write_text(json.dumps(manifest))
            while server.ask("/health")[1]["version"] != "0" * 20:
                time.sleep(0.1)
        finally:
            done.set()
    assert [each.result() for each in clients] == [{200}] * 3

    body = json.dumps({"texts": [SECRET] * 500}).encode()
    connection = http.client.HTTPConnection(server.address)
    connection.request("POST", "/predict", body[:9], {"Content-Length": len(body)})
    server.ask("/health")  # by which time it has begun to read the other
    server.process.send_signal(signal.SIGTERM)
    time.sleep(0.5)
    connection.send(body[9:])
    assert len(json.load(connection.getresponse())) == 500
    assert "secret" not in "".join(server.process.communicate(timeout=60))
    assert server.process.returncode == 0
