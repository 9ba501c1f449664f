"""`gluedrift run` against moto: its log, metrics, alerts, lease, state and signals."""

import datetime as dt
import json
import os
import random
import shutil
import signal
import time

import boto3
import kit
import pytest
import simlake
import zstandard
from daemon_kit import DRIFTED, HEALTHY, Hooks, Lake, Process, Relay, Topic, wait_for


@pytest.fixture
def lake():
    return Lake()


@pytest.fixture
def hooks():
    with Hooks() as server:
        yield server


@pytest.fixture
def relay():
    with Relay() as server:
        yield server
        server.gate = None


@pytest.fixture
def start(lake, relay, tmp_path):
    """Starts gluedrift on the lake, by way of the relay, with its state in S3 and no grace period."""
    started = []

    def start(*arguments: str, config: str = "", **variables: str) -> Process:
        defaults = {
            "AWS_ENDPOINT_URL": relay.url,
            "GLUEDRIFT_DATABASE": lake.name,
            "GLUEDRIFT_STATE": f"s3://{lake.bucket}/state",
            "GLUEDRIFT_GRACE": "0s",
            "GLUEDRIFT_CONFIG_TOML": config,
        }
        stem = tmp_path / f"process{len(started)}"
        started.append(Process(os.environ["LAB_BINARY"], list(arguments), defaults | variables, stem))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def once(start):
    return lambda *arguments, status=0, **settings: start("run", "--once", *arguments, **settings).ends(status)


def json_hook(hooks: Hooks) -> str:
    return f"[[alerts]]\nwebhook = '{hooks.url}/json'\nformat = 'json'\n"


def news(hooks: Hooks) -> list[tuple[str, str]]:
    return sorted((item["table"], item["change"]) for body in hooks.take().values() for item in body["findings"])


def metrics(event: dict, dimensions: tuple[str, ...] = ()) -> dict:
    """The figures that CloudWatch would take from an event in embedded metric format."""
    [directive] = event["_aws"]["CloudWatchMetrics"]
    assert type(event["_aws"]["Timestamp"]) is int and abs(event["_aws"]["Timestamp"] / 1000 - time.time()) < 300
    assert directive["Namespace"] == "GlueDrift" and directive["Dimensions"] == [list(dimensions)]
    assert all(isinstance(event[name], str) and event[name].isascii() for name in dimensions)
    assert 0 < len(directive["Metrics"]) <= 10
    assert all(metric["Unit"] in ("Count", "Seconds") for metric in directive["Metrics"])
    figures = {metric["Name"]: event[metric["Name"]] for metric in directive["Metrics"]}
    assert all(type(figure) in (int, float) for figure in figures.values())
    return figures


def test_a_table_goes_from_healthy_through_drifted_and_unchanged_to_repaired(lake, relay, once):
    topic = Topic(lake.name)

    def step(change: str | None, errors: int, new_errors: int) -> tuple[Process, list[dict]]:
        relay.seen.clear()
        run = once("--sns-topic", topic.arn, "--reports", f"s3://{lake.bucket}/reports")
        names = ["run_started", "table", *["finding"] * bool(change), "run_finished"]
        assert [event["event"] for event in run.events()] == names
        assert len({event["run_id"] for event in run.events()}) == 1
        assert run.changes == [("orders", change)] * bool(change)
        assert (run.events("table")[0]["status"], run.finished["status"]) == ("audited", "ok")
        assert metrics(run.finished) == {
            "Heartbeat": 1, "RunFailed": 0, "Errors": errors, "Warnings": 0, "NewErrors": new_errors,
            "TablesAudited": 1, "TablesNotChecked": 0, "AlertsUndelivered": 0, "ObjectsUnread": 0,
            "DurationSeconds": run.finished["seconds"],
        }  # fmt: skip
        return run, topic.take()

    lake.write("orders", "2026-01-01", HEALTHY)
    _, [message] = step(None, 0, 0)
    assert message["Subject"] == "gluedrift baseline: 0 errors, 0 warnings in 1 table"

    lake.write("orders", "2026-01-02", DRIFTED)
    run, [message] = step("new", 1, 1)
    [finding], reports = run.events("finding"), lake.files("reports/")
    assert (finding["kind"], finding["column"], finding["partitions"]) == ("type_drift", "amount", ["dt=2026-01-02"])
    assert message["Subject"] == "gluedrift: 1 new error"
    for part in f"NEW error[type_drift] {lake.name}.orders amount", "dt=2026-01-02/part-0.csv", run.finished["report"]:
        assert part in message["Message"]
    assert json.loads(reports[f"{finding['run_id']}.json"])["findings"][0]["id"] == finding["id"]
    assert reports[f"{finding['run_id']}.html"] == reports["latest.html"]

    assert step("open", 1, 0)[1] == []
    assert not [path for _, path in relay.seen if "/data/" in path]
    written = {path.split("?")[0] for method, path in relay.seen if method == "PUT" and "/state/" in path}
    assert written == {f"/{lake.bucket}/state/{name}.json" for name in ("lease", "allowance", "watchdog/run")}

    lake.write("orders", "2026-01-02", HEALTHY)
    _, [message] = step("resolved", 0, 0)
    assert message["Subject"] == "gluedrift: 1 resolved" and finding["id"] in message["Message"]
    assert step(None, 0, 0)[1] == []


def test_webhooks_are_routed_retried_and_told_no_keys(lake, hooks, once):
    config = json_hook(hooks).replace("/json", "/json-s3cret") + "[[alerts]]\nwebhook_env = 'HOOK'\ntables = ['ord*']"
    settings = {"config": config, "HOOK": f"{hooks.url}/slack-s3cret", "GLUEDRIFT_LOG": "gluedrift=trace"}
    lake.write("orders", "2026-01-01", HEALTHY)
    runs = [once(**settings)]
    assert hooks.take()["/json-s3cret"]["baseline"] is True

    for table in "orders", "visits":
        lake.write(table, "1999-12-31", DRIFTED)
    hooks.status = 500
    runs.append(once(**settings))
    assert runs[-1].finished["AlertsUndelivered"] == 2 and "HTTP 500" in runs[-1].finished["problems"][0]
    state = b"".join(lake.files("state/").values()).decode("latin-1")

    hooks.status = 200
    runs.append(once(**settings))
    bodies = hooks.take()
    plain, slack = bodies["/json-s3cret"], bodies["/slack-s3cret"]["text"]
    assert [(item["table"], item["change"]) for item in plain["findings"]] == [("orders", "new"), ("visits", "new")]
    assert slack.startswith("gluedrift: 1 new error\n") and ".orders amount" in slack and "visits" not in slack
    assert not [part for part in ("1999", "part-0", "s3://", "1.5") if part in json.dumps(bodies)]

    runs.append(once(**settings))
    assert hooks.take() == {} and runs[-1].finished["AlertsUndelivered"] == 0
    kept = state + "".join(run.out.read_text() + run.err.read_text() for run in runs)
    assert "s3cret" not in kept and hooks.url not in kept


def test_grace_delays_only_the_alert_to_a_fifo_topic(lake, once):
    topic = Topic(f"{lake.name}.fifo")
    lake.write("orders", "2026-01-01", HEALTHY)
    once("--sns-topic", topic.arn)
    topic.take()
    lake.write("orders", "2026-01-02", DRIFTED)
    held = once("--sns-topic", topic.arn, "--grace", "15m")
    assert (held.changes, held.finished["Errors"], topic.take()) == ([("orders", "new")], 1, [])
    once("--sns-topic", topic.arn)
    assert [message["Subject"] for message in topic.take()] == ["gluedrift: 1 new error"]


def test_every_object_is_read_by_the_first_run_and_no_cell_value_is_kept(lake, once):
    lake.write("orders", "2026-01-01", b"Ada Lovelace,Ulaanbaatar\n")
    for number in range(1, 12):
        kit.s3.put_object(Bucket=lake.bucket, Key=f"data/orders/dt=2026-01-01/part-{number}.csv", Body=HEALTHY)
    runs = [once("--reports", f"s3://{lake.bucket}/state/reports") for _ in range(2)]
    coverage = [run.events("table")[0]["coverage"] for run in runs]
    assert [each["objects_read"] for each in coverage] == [12, 12] and coverage[-1]["bytes_read"] == 0
    assert runs[-1].finished["Errors"] == 1
    kept = [run.out.read_bytes() for run in runs]
    for name, body in lake.files("state/").items():
        kept.append(zstandard.ZstdDecompressor().decompressobj().decompress(body[13:]) if ".bin" in name else body)
    assert not [body for body in kept if b"Lovelace" in body or b"Ulaanbaatar" in body]


def test_audit_does_not_advance_alerts(lake, hooks, start, once):
    lake.write("orders", "2026-01-01", HEALTHY)
    once(config=json_hook(hooks))
    hooks.take()
    before = lake.files("state/")["alerts.json"]
    lake.write("orders", "2026-01-02", DRIFTED)
    start("audit", config=json_hook(hooks)).ends(1)
    assert lake.files("state/")["alerts.json"] == before and hooks.take() == {}
    once(config=json_hook(hooks))
    assert news(hooks) == [("orders", "new")]


def test_a_return_alerts_but_a_region_that_keeps_drifting_does_not(lake, hooks, once):
    def regions(day: str, **bodies: bytes):
        for region, body in bodies.items():
            key = f"regional/region={region}/dt={day}/"
            kit.s3.put_object(Bucket=lake.bucket, Key=key + "part-0.csv", Body=body)
            storage = kit.descriptor(kit.LAZY, "amount int; city string", f"s3://{lake.bucket}/{key}")
            partition = {"Values": [region, day], "StorageDescriptor": storage}
            kit.glue.create_partition(DatabaseName=lake.name, TableName="regional", PartitionInput=partition)

    table = {"Name": "regional", "PartitionKeys": kit.parse_columns("region string; dt string")}
    table["StorageDescriptor"] = kit.descriptor(kit.LAZY, "amount int; city string", f"s3://{lake.bucket}/regional/")
    kit.glue.create_table(DatabaseName=lake.name, TableInput=table)
    regions("2026-01-01", eu=DRIFTED, us=HEALTHY)
    regions("2026-01-02", us=HEALTHY)
    lake.write("orders", "2026-01-01", DRIFTED)
    once(config=json_hook(hooks))
    assert news(hooks) == [("orders", "new"), ("regional", "new")]
    regions("2026-01-02", eu=DRIFTED)
    regions("2026-01-03", eu=DRIFTED, us=HEALTHY)
    lake.write("orders", "2026-01-02", HEALTHY)
    lake.write("orders", "2026-01-03", DRIFTED)
    once(config=json_hook(hooks))
    assert news(hooks) == [("orders", "returned")]


def test_no_sample_budget_scope_or_lost_cache_resolves_a_finding(tmp_path, hooks, once):
    # So many partitions, each in a folder of its own, that a spent sample leaves the oldest unlisted.
    def storage(folder: str) -> dict:
        return kit.descriptor(kit.LAZY, "amount int; city string", f"file://{tmp_path}/{folder}/")

    names = {"DatabaseName": "shop", "TableName": "orders"}
    partitions = []
    for day in (f"2026-01-{number:02}" for number in range(1, 21)):
        (tmp_path / day / "batch").mkdir(parents=True)
        (tmp_path / day / "batch/part-0.csv").write_bytes(HEALTHY if partitions else DRIFTED)
        partitions.append(names | {"Values": [day], "StorageDescriptor": storage(f"{day}/batch")})
    table = {"DatabaseName": "shop", "Name": "orders", "PartitionKeys": kit.parse_columns("dt string")}
    catalog = {"Table": table | {"StorageDescriptor": storage("orders")}, "Partitions": partitions}
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))

    def run(*arguments: str, sample: str = "", **variables: str) -> Process:
        where = {"GLUEDRIFT_CATALOG": f"{tmp_path}/catalog.json", "GLUEDRIFT_STATE": f"{tmp_path}/state"}
        return once("-d", "shop", *arguments, config=sample + json_hook(hooks), **where, **variables)

    run()
    assert news(hooks) == [("orders", "new")]
    for arguments, sample in [
        ((), "sample.usd = 1e-9\n"),
        (("--max-requests", "8"), ""),
        (("--partitions", "dt > '2026-01-10'"), ""),
    ]:
        shutil.rmtree(tmp_path / "state/tables", ignore_errors=True)
        assert (run(*arguments, sample=sample).finished["Errors"], news(hooks)) == (1, []), (arguments, sample)
    (tmp_path / "2026-01-01/batch/part-0.csv").write_bytes(HEALTHY)
    run(GLUEDRIFT_PARTITIONS="")
    assert news(hooks) == [("orders", "resolved")]


def test_a_spent_sample_still_lists_the_evidence_in_a_large_table(tmp_path, once):
    days, large = [f"2026-01-{number:02}" for number in range(1, 31)], simlake.Lake()
    table = {"Name": "logs", "DatabaseName": "bench", "PartitionKeys": kit.parse_columns("dt string")}
    table["StorageDescriptor"] = kit.descriptor(kit.LAZY, "amount int; city string", "s3://bench/logs/")
    large.tables["logs"], large.partitions["logs"] = table, days
    for day in days:
        body = DRIFTED if day == "2026-01-12" else HEALTHY
        large.objects |= {f"logs/dt={day}/part-{number}.csv": body for number in range(1100)}
    with simlake.serving(simlake.Service(large, 0, 0), "spawn") as endpoint:
        where = {"AWS_ENDPOINT_URL": endpoint}
        arguments = "-d", "bench", "--state", f"{tmp_path}/state"
        assert once(*arguments, **where).changes == [("logs", "new")]
        shutil.rmtree(tmp_path / "state/tables")
        spent = once(*arguments, config="sample.usd = 1e-9", **where)
        assert spent.events("table")[0]["coverage"]["partitions_read"] < len(days)
        assert spent.changes == [("logs", "open")]


def test_the_run_after_a_budget_starts_with_what_was_left_out(lake, relay, once):
    for table in "abc":
        lake.write(table, "2026-01-01", HEALTHY)
    first = once("--max-requests", "18")
    left_out = [event["table"] for event in first.events("table") if event["status"] == "partial"]
    assert 0 < len(left_out) < 3 and first.finished["TablesNotChecked"] == len(left_out)
    relay.deny_glue = True
    once(status=2, GLUEDRIFT_DATABASE="")
    relay.deny_glue = False
    second = once("--max-requests", "18").events("table")[0]
    assert (second["table"] in left_out, second["status"]) == (True, "audited")


def test_a_second_run_stands_back_while_the_first_is_alive(lake, relay, start, once):
    lake.write("orders", "2026-01-01", HEALTHY)
    relay.gate = "/data/"
    first = start("run", "--once", config="run.lease = '6s'")
    wait_for(lambda: relay.holding)
    # Its own shorter term must not make it give up on the holder.
    assert [event["event"] for event in once(config="run.lease = '1s'").events()] == ["run_skipped"]
    relay.gate = None
    assert first.ends().finished["status"] == "ok"
    assert once().finished["status"] == "ok"


def test_runs_that_start_together_never_overlap_and_alert_once(lake, hooks, start, tmp_path):
    lake.write("orders", "2026-01-01", DRIFTED)
    # In a folder: moto does not check a precondition and write in one step, as S3 does.
    runs = [start("run", "--once", config=json_hook(hooks), GLUEDRIFT_STATE=f"{tmp_path}/state") for _ in range(4)]
    worked = [run for run in runs if run.ends().events("run_finished")]
    assert all(run.events("run_skipped") for run in runs if run not in worked)
    assert sorted(change for run in worked for _, change in run.changes) == ["new"] + ["open"] * (len(worked) - 1)
    assert news(hooks) == [("orders", "new")]


def test_the_lease_of_a_frozen_holder_expires_and_it_then_gives_up(lake, relay, hooks, start, once):
    lake.write("orders", "2026-01-01", DRIFTED)
    config, relay.gate = "run.lease = '3s'\n" + json_hook(hooks), "/data/"
    frozen = start("run", "--once", config=config)
    wait_for(lambda: relay.holding)
    frozen.child.send_signal(signal.SIGSTOP)
    relay.gate = None
    expires = dt.datetime.fromisoformat(json.loads(lake.files("state/")["lease.json"])["expires"])
    heir = once(config=config)
    if heir.events("run_skipped"):  # a renewal was still on its way, and looked like life
        heir = once(config=config)
    assert heir.changes == [("orders", "new")] and dt.datetime.now(dt.UTC) > expires
    frozen.child.send_signal(signal.SIGCONT)
    assert "the lease was lost" in frozen.ends(2).finished["problems"][0]
    assert frozen.changes == [] and news(hooks) == [("orders", "new")]


def test_sigkill_loses_no_finding_and_no_alert(lake, relay, hooks, start, once):
    chance, config = random.Random(3), json_hook(hooks)
    lake.write("orders", "2026-01-01", HEALTHY)
    once(config=config)
    for number in range(12):
        body, change = (HEALTHY, "resolved") if number % 2 else (DRIFTED, "new")
        hooks.received.clear()
        lake.write("orders", "2026-01-01", body)
        relay.seen.clear()
        # Counted in requests, so that the moments spread over the run on a machine of any speed.
        requests, victim = chance.randint(6, 16), start("run", "--once", config=config)
        wait_for(lambda: len(relay.seen) >= requests or victim.child.poll() is not None)  # noqa: B023
        time.sleep(chance.uniform(0, 0.02))
        victim.kill()
        # What the victim had sent must land before its heir starts, as it would within a lease's term.
        wait_for(lambda: not relay.open)
        heir = once(config=config)
        assert heir.finished["Errors"] == (change == "new")
        assert ("orders", change) in victim.changes + heir.changes
        assert {item["change"] for _, sent in hooks.received for item in sent["findings"]} == {change}
    assert not [name for name in lake.files("state/") if name.startswith("damaged/")]


def test_sigterm_between_runs_exits_at_once(lake, start):
    lake.write("orders", "2026-01-01", HEALTHY)
    daemon = start("run", "--schedule", "cron(0 6 1 1 ? *)", "--timezone", "Europe/Oslo")
    wait_for(lambda: "-01-01 05:00:00 UTC" in daemon.err.read_text())
    daemon.child.terminate()
    assert daemon.ends(0, seconds=5).finished["status"] == "ok"


def test_sigterm_in_a_run_saves_what_was_done_and_frees_the_lease(lake, relay, hooks, start, once):
    for table in "orders", "slow":
        lake.write(table, "2026-01-01", DRIFTED)
    relay.gate = "/data/slow/"
    daemon = start("run", config=json_hook(hooks))
    wait_for(lambda: relay.holding and daemon.events("table"))
    daemon.child.terminate()
    finished = daemon.ends(0, seconds=25).finished
    assert (finished["status"], finished["RunFailed"], finished["TablesNotChecked"]) == ("stopped", 0, 1)
    assert news(hooks) == [("orders", "new")]
    expires = json.loads(lake.files("state/")["lease.json"])["expires"]
    assert dt.datetime.fromisoformat(expires) <= dt.datetime.now(dt.UTC)
    relay.gate, relay.seen = None, []
    assert once(config=json_hook(hooks)).changes == [("orders", "open"), ("slow", "new")]
    assert not [path for _, path in relay.seen if "/data/orders/" in path]


def test_sigterm_exits_in_time_even_if_the_state_hangs(lake, relay, start):
    lake.write("orders", "2026-01-01", HEALTHY)
    relay.gate = "/state/tables/"
    daemon = start("run")
    wait_for(lambda: relay.holding)
    daemon.child.terminate()
    assert "did not finish in time" in daemon.ends(0, seconds=25).finished["problems"][0]


def test_a_failed_run_does_not_end_the_daemon(lake, relay, start):
    lake.write("orders", "2026-01-01", HEALTHY)
    relay.deny_glue = True
    daemon = start("run", "--schedule", "rate(1 second)")
    failed = wait_for(lambda: daemon.events("run_finished"))[0]
    assert failed["status"] == "failed" and "not today" in failed["problems"][0]
    assert metrics(failed).keys() == {"Heartbeat", "RunFailed", "DurationSeconds"} and failed["RunFailed"] == 1
    relay.deny_glue = False
    wait_for(lambda: daemon.events("run_finished")[-1]["status"] == "ok")


def test_damaged_state_is_set_aside_and_rebuilt(lake, hooks, once):
    lake.write("orders", "2026-01-01", DRIFTED)
    once(config=json_hook(hooks))
    hooks.take()
    damaged = {name: body[: len(body) // 2] for name, body in lake.files("state/").items()}
    for name, body in damaged.items():
        kit.s3.put_object(Bucket=lake.bucket, Key=f"state/{name}", Body=body)
    run = once(config=json_hook(hooks))
    del damaged["lease.json"]
    assert lake.files("state/damaged/") == damaged and run.err.read_text().count("is damaged") == len(damaged) == 5
    [body] = hooks.take().values()
    assert (body["baseline"], body["total"]) == (True, 1)
    assert "damaged" not in once(config=json_hook(hooks)).err.read_text() and hooks.take() == {}


def test_state_from_a_newer_release_is_refused_and_left_alone(lake, start, once):
    lake.write("orders", "2026-01-01", HEALTHY)
    once()
    for name, body in lake.files("state/").items():
        newer = b'{"format_version": 99, "other": []}' if name.endswith(".json") else b"gluedrift\x63\0\0\0"
        kit.s3.put_object(Bucket=lake.bucket, Key=f"state/{name}", Body=newer)
        assert "written by a newer gluedrift" in start("run").ends(2).err.read_text(), name
        assert lake.files("state/")[name] == newer
        kit.s3.put_object(Bucket=lake.bucket, Key=f"state/{name}", Body=body)


def test_several_catalogs_with_an_assumed_role(lake, hooks, once):
    role = "arn:aws:iam::210987654321:role/gluedrift-read"
    keys = boto3.client("sts").assume_role(RoleArn=role, RoleSessionName="lab")["Credentials"]
    session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], "eu-west-1")
    abroad = Lake(session.client("glue"), lake.name)
    for place, table in (lake, "orders"), (lake, "visits"), (abroad, "orders"), (abroad, "visits"), (abroad, "other"):
        place.write(table, "2026-01-01", DRIFTED)
    config = "[[catalogs]]\nexclude = ['visits']\n" + json_hook(hooks)
    config += f"[[catalogs]]\nregion = 'eu-west-1'\nrole_arn = '{role}'\ninclude = ['orders', 'visits']"
    findings = once(config=config).events("finding")
    home, away = "us-east-1/123456789012", "eu-west-1/210987654321"
    assert {(f["catalog"], f["table"]) for f in findings} == {(home, "orders"), (away, "orders"), (away, "visits")}
    assert len({finding["id"] for finding in findings}) == len(news(hooks)) == 3
    abroad.glue.delete_table(DatabaseName=lake.name, Name="visits")
    once(config=config)
    assert news(hooks) == [("visits", "resolved")]


def test_long_names_still_make_short_lines_and_valid_metrics(lake, once):
    wide = "struct<" + ",".join(f"{'é' * 100}{number}:int" for number in range(200)) + ">"
    lake.write("größe", "2026-01-01", DRIFTED, columns=f"amount int; city string; {'x' * 20_000} {wide}")
    run = once(config="metrics.by = ['table']")
    assert any("…" in json.dumps(event, ensure_ascii=False) for event in run.events("finding"))
    [event] = run.events("metrics")
    assert metrics(event, ("Table",)) == {name: run.finished[name] for name in ("Errors", "Warnings")}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--show-values"], "refuses --show-values"),
        (["--schedule", "daily"], "five-field cron"),
        (["--state", "", "--sns-topic", "arn:aws:sns:us-east-1:123456789012:t"], "alerts need --state"),
        (["--sns-topic", "alerts"], "is not an ARN"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_before_any_run(start, arguments, advice):
    daemon = start("run", *arguments).ends(2)
    assert advice in daemon.err.read_text() and daemon.events() == []
