"""`fix --workgroup` against a mock of Athena's API: the trial of a new view, and its rollback."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import kit
import pytest
from kit import Part
from views_kit import FRACTION, Lake, drifted

pytestmark = pytest.mark.trino


class Athena(BaseHTTPRequestHandler):
    """Keeps the queries that it is sent, and ends each in the server's `state`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["X-Amz-Target"].endswith("StartQueryExecution"):
            self.server.queries.append((request["WorkGroup"], request["QueryString"]))
            self.server.asked.set()
            reply = {"QueryExecutionId": "1"}
        else:
            reply = {"QueryExecution": {"Status": {"State": self.server.state, "StateChangeReason": "VIEW_IS_STALE"}}}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def athena():
    with HTTPServer(("127.0.0.1", 0), Athena) as server:
        server.queries, server.asked, server.state = [], threading.Event(), "FAILED"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_view_that_fails_its_trial_is_rolled_back(tmp_path, athena):
    lake = Lake(tmp_path, drifted())
    lake.env["AWS_ENDPOINT_URL_ATHENA"] = f"http://127.0.0.1:{athena.server_port}"
    failed = lake.fix("--workgroup", "w")["t"]
    assert failed["status"] == "incomplete" and "VIEW_IS_STALE" in failed["reason"]
    assert (lake.tables(), lake.helpers()) == (["t"], [])

    athena.state = "SUCCEEDED"
    lake.settle("--workgroup", "w")
    assert athena.queries == [("w", f'SELECT * FROM "{lake.database}"."t_corrected" LIMIT 0')] * 2

    def state():
        view = kit.glue.get_table(DatabaseName=lake.database, Name="t_corrected")["Table"]
        return view["ViewOriginalText"], lake.helpers()

    athena.state, before = "FAILED", state()
    lake.add("t", "dt=3", Part([FRACTION]))
    assert lake.fix("--workgroup", "w")["t"]["status"] == "incomplete"
    assert state() == before
    assert kit.query(athena.queries[0][1]) == []


@pytest.mark.parametrize("verdict", ["SUCCEEDED", "FAILED"])
def test_the_next_fix_makes_a_trial_that_a_kill_cut_short(tmp_path, athena, verdict):
    lake = Lake(tmp_path, drifted())
    lake.env["AWS_ENDPOINT_URL_ATHENA"] = f"http://127.0.0.1:{athena.server_port}"
    lake.fix()
    old = lake.helpers()
    lake.add("t", "dt=3", Part([FRACTION]))
    athena.state = "RUNNING"
    with subprocess.Popen(lake.command("fix", "--apply", "--workgroup", "w"), env=lake.env) as killed:
        was_asked = athena.asked.wait(60)
        killed.kill()
    assert was_asked and lake.stale() == {}

    athena.state = verdict
    plan = lake.fix("--workgroup", "w")["t"]
    if verdict == "FAILED":
        assert "rolled back" in plan["reason"]
        assert (lake.helpers(), lake.stale()) == (old, {"t": ["dt=3"]})
    else:
        lake.settle("--workgroup", "w")
        assert not set(old) & set(lake.helpers())
    assert len(athena.queries) == 2
