import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from trainers.data import prepared
from trainers.data.catalog import PinnedFile, catalog
from trainers.data.download import fetch
from trainers.data.load import load_dataset
from trainers.data.spec import DataSpec
from trainers.errors import InputError


def table(intent):
    return ("text,category\r\n" + "".join(f"row {n},{intent}\r\n" for n in range(20))).encode()


def pin(content):
    return PinnedFile("owner/rows.csv", hashlib.sha256(content).hexdigest())


CONTENT = table("top_up")
FILE = pin(CONTENT)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.together.wait(timeout=30)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERLEARN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.status, server.body = [], 200, CONTENT
        server.together = threading.Barrier(1)
        monkeypatch.setenv("EVERLEARN_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once_unless_damaged(server):
    assert fetch(FILE).read_bytes() == fetch(FILE).read_bytes() == CONTENT
    assert server.paths == ["/owner/rows.csv"]
    fetch(FILE).write_bytes(b"damaged")
    assert fetch(FILE).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, CONTENT[:50], "rows.csv"),
        (200, table("top_it"), "altered"),
        (404, CONTENT, "404.*EVERLEARN_DATA_MIRROR"),
    ],
    ids=["cut off", "altered", "missing"],
)
def test_a_bad_download_leaves_nothing(server, cache, status, body, message):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=message):
        fetch(FILE)
    assert files_in(cache) == []


def test_two_downloads_at_once_leave_one_whole_file(server, cache):
    server.together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        contents = list(pool.map(lambda file: fetch(file).read_bytes(), [FILE, FILE]))
    assert contents == [CONTENT, CONTENT]
    assert len(files_in(cache)) == 1


def test_a_mirror_can_be_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERLEARN_DATA_MIRROR", str(tmp_path))
    with pytest.raises(InputError, match="No such file"):
        fetch(FILE)
    (tmp_path / "owner").mkdir()
    (tmp_path / FILE.path).write_bytes(CONTENT)
    assert fetch(FILE).read_bytes() == CONTENT


def test_a_cache_that_cannot_be_made_is_named(cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match="EVERLEARN_CACHE"):
        fetch(FILE)


class TestPreparedTasks:
    """A benchmark's whole path, with the loopback server standing in for BANKING77."""

    @pytest.fixture(autouse=True)
    def publish(self, server, monkeypatch):
        def publish(content):
            server.body = content
            files = {"train": pin(content), "test": pin(content)}
            monkeypatch.setitem(
                catalog(), "BANKING77", catalog()["BANKING77"]._replace(files=files)
            )

        publish(CONTENT)
        return publish

    def load(self):
        return load_dataset(DataSpec(benchmark="cfid-5", tasks=("banking77",)), 0)

    def test_only_the_chosen_task_is_fetched_and_credited(self, server):
        dataset = self.load()
        assert len(dataset.tasks["BANKING77"].train) == 5
        assert [credit.licence for credit in dataset.credits] == ["CC BY 4.0"]
        assert server.paths == ["/owner/rows.csv"]

    def test_a_cached_task_needs_no_source(self, server):
        first = self.load()
        fetch(FILE).unlink()
        server.status = 404
        assert self.load() == first

    def test_a_damaged_task_is_prepared_again(self, cache):
        first = self.load()
        [path] = files_in(cache / "tasks")
        path.write_bytes(path.read_bytes()[:-20])
        assert self.load() == first

    def test_other_files_or_code_miss_the_cache(self, publish, cache, monkeypatch):
        self.load()
        publish(table("refund"))
        assert self.load().tasks["BANKING77"].test[0].intent == "refund"
        monkeypatch.setattr(prepared, "_code_digest", lambda: "edited")
        self.load()
        assert len(files_in(cache / "tasks")) == 3
