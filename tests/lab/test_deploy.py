"""deploy/template.yaml against the binary: its commands run, its names are emitted, and its policies fit."""

import json
import os
import re
import subprocess

import boto3
import cases
import kit
import pytest
from gate import GLUE, Gate, allows, listed
from stack import PATH, TEMPLATE, Stack

DRIFTING = [case for case in cases.CASES if case.name == "choice_int_and_double"]
FOR_VIEWS = [case for case in cases.CASES if case.view and case.format == kit.PARQUET][2:3]
FOR_SYNC = [case for case in cases.CASES if case.sync]
# Words of Logs Insights, as opposed to fields.
KEYWORDS = set("SOURCE filter and in stats latest as by sort desc asc limit display".split())


def offline(**given: str) -> Stack:
    return Stack(**{"Databases": "shop,logs", "DataBuckets": "lake,raw"} | given)


def deployed(lake: list[kit.Case], **given: str) -> Stack:
    name = kit.load("deploy", lake)
    return Stack(**{"Databases": name, "DataBuckets": name, "HelperDatabase": name + "_helpers"} | given).create()


def log_of(done: subprocess.CompletedProcess, code: int = 0) -> list[dict]:
    assert done.returncode == code, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def run_task(stack: Stack, gate: Gate, *more: str, code: int = 0) -> list[dict]:
    command, environment = stack.container()
    return log_of(gate.run(*command, *more, env=environment), code)


def run_batch(stack: Stack, gate: Gate, execution: str, but: int | None = None) -> list[dict]:
    """Does what the state machine and Batch would."""
    job, log = stack.properties("JobDefinition")["ContainerProperties"], []
    machine = json.loads(stack.properties("StateMachine")["DefinitionString"])
    shards = machine["States"][machine["StartAt"]]
    assert shards["Catch"][0]["Next"] == shards["Next"]
    for state in shards, machine["States"][shards["Next"]]:
        overrides, size = state["Parameters"]["ContainerOverrides"], state["Parameters"].get("ArrayProperties")
        environment = {item["Name"]: item["Value"] for item in job["Environment"]}
        environment |= {
            item["Name"]: {"$$.Execution.Name": execution}[item["Value.$"]] for item in overrides["Environment"]
        }
        children = [{"AWS_BATCH_JOB_ARRAY_INDEX": str(n)} for n in range(size["Size"]) if n != but] if size else [{}]
        for child in children:
            done = gate.run(*overrides.get("Command", job["Command"]), env=environment | child)
            log += log_of(done, 2 if but is not None and not size else 0)
    return log


@pytest.fixture(scope="module")
def batch() -> tuple[Stack, list[dict], list[dict]]:
    """A stack, the log of a whole run, and that of a run which lost a shard."""
    stack = deployed(cases.CASES[:4] + FOR_VIEWS, Runner="batch", Shards="2", Mode="views")
    gate = Gate(stack.statements())
    logs = run_batch(stack, gate, "first"), run_batch(stack, gate, "second", but=0)
    assert not gate.denied
    return stack, *logs


def test_the_template_can_be_sent_inline():
    assert PATH.stat().st_size <= 51_200, "a larger template must go through S3, which deploy.sh does not do"


def test_the_scheduled_task_reports_and_alerts():
    stack = deployed(DRIFTING, Config='[metrics]\nby = ["kind"]')
    sqs, topic = boto3.client("sqs"), stack.ids["Topic"]
    queue = sqs.create_queue(QueueName=topic.split(":")[-1])["QueueUrl"]
    boto3.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:"))
    log = run_task(stack, Gate(stack.statements()))
    assert (log[-1]["status"], log[-1]["NewErrors"], log[-2]["Kind"]) == ("ok", 1, "mixed_types")
    assert "gluedrift baseline: 1 error" in sqs.receive_message(QueueUrl=queue)["Messages"][0]["Body"]
    bucket, key = stack.value(stack.outputs["LatestReport"]["Value"]).removeprefix("s3://").split("/", 1)
    assert kit.s3.head_object(Bucket=bucket, Key=key)["ContentType"].startswith("text/html")
    task = stack.properties("TaskDefinition")
    assert (task["Cpu"], task["Memory"], task["ContainerDefinitions"][0]["ReadonlyRootFilesystem"]) == (
        "1024",
        "2048",
        True,
    )
    assert stack.properties("Trigger")["Target"]["EcsParameters"]["TaskDefinitionArn"] == stack.ids["TaskDefinition"]


def test_the_service_keeps_its_own_schedule_and_stops_on_sigterm():
    stack = deployed(DRIFTING, Runner="service", Schedule="cron(0 6 ? * 2 *)", TimeZone="Asia/Tokyo")
    command, environment = stack.container()
    with Gate(stack.statements()).start(*command, env=environment) as process:
        assert re.search(r"the next run is at \S+ 21:00:00 UTC", process.stderr.readline())
        process.terminate()
        assert json.loads(process.stdout.readlines()[-1])["status"] == "ok" and process.wait(30) == 0
    assert "Trigger" not in stack.resources


def test_the_batch_jobs_make_one_run_and_notice_a_lost_shard(batch):
    _, whole, broken = batch
    assert [line["shard"] for line in whole if line["event"] == "shard_finished"] == ["0/2", "1/2"]
    assert [(line["TablesAudited"], line["RunFailed"]) for line in whole if "_aws" in line] == [(5, 0)]
    assert broken[-1]["RunFailed"] == 1 and "(0/2)" in broken[-1]["problems"][0]


def test_every_runner_sets_the_same_variables_and_the_binary_reads_them_all():
    given = {"Mode": "views-and-sync", "CheckViews": "true", "ViewDatabase": "v", "CatalogId": "1" * 12}
    stack = offline(Runner="batch", Config="#", ConfigObject="b/k", **given)
    [task], job = stack.properties("TaskDefinition")["ContainerDefinitions"], stack.properties("JobDefinition")
    assert task["Environment"] == job["ContainerProperties"]["Environment"]
    known = set(re.findall(r"GLUEDRIFT_\w+", Gate().run("run", "--help").stdout)) | {"GLUEDRIFT_CONFIG_TOML"}
    assert set(re.findall(r"GLUEDRIFT_\w+", PATH.read_text())) <= known


def widgets(stack: Stack) -> list[dict]:
    return [widget["properties"] for widget in json.loads(stack.properties("Dashboard")["DashboardBody"])["widgets"]]


def test_every_metric_of_the_alarms_and_the_dashboard_is_emitted(batch):
    stack, log, _ = batch
    [block] = log[-1]["_aws"]["CloudWatchMetrics"]
    assert block["Dimensions"] == [[]]
    emitted = {(block["Namespace"], metric["Name"]) for metric in block["Metrics"] if metric["Name"] in log[-1]}
    used = {tuple(metric[:2]) for widget in widgets(stack) for metric in widget.get("metrics", [])}
    for alarm in stack.of_type("AWS::CloudWatch::Alarm"):
        metrics = [item["MetricStat"]["Metric"] for item in alarm.get("Metrics", []) if "MetricStat" in item]
        used |= {(metric["Namespace"], metric["MetricName"]) for metric in metrics or [alarm]}
    assert used == emitted


def flattened(node, path: str = "") -> dict:
    """Fields as Logs Insights names them."""
    if not isinstance(node, (dict, list)):
        return {} if node is None else {path[1:]: node}
    items = node.items() if isinstance(node, dict) else enumerate(node)
    return {name: value for key, item in items for name, value in flattened(item, f"{path}.{key}").items()}


def test_every_field_and_value_of_the_queries_is_logged(batch):
    stack, whole, broken = batch
    refused = [Gate(faults={action: (None, "no")}) for action in ("glue:GetPartitions", "glue:GetTable")]
    failures = [line for gate in refused for line in run_task(stack, gate, "--table", FOR_VIEWS[0].name, code=2)]
    lines = list(map(flattened, whole + broken + failures))
    schema = json.loads(Gate().run("schema", "report").stdout)
    words = {"status": schema["$defs"]["Status"]["enum"], "change": ["new", "worse", "open", "resolved"]}
    queries = [query["QueryString"] for query in stack.of_type("AWS::Logs::QueryDefinition")]
    queries += [widget["query"] for widget in widgets(stack) if "query" in widget]
    assert len(queries) >= 7
    for query in queries:
        tests = re.findall(r"(\w+) (?:!?=|in) (\[.*?]|'.*?')", query)
        values = {field.lower(): re.findall(r"'(.*?)'", text) for field, text in tests}
        events = values.pop("event")
        assert set(events) <= {line["event"] for line in lines}, query
        assert all(set(wanted) <= set(words[field]) for field, wanted in values.items()), query
        names = set(re.findall(r"[@A-Za-z_][\w.]*", re.sub(r"'.*?'", "", query)))
        fields = names - KEYWORDS - set(re.findall(r" as (\w+)", query)) - {"@timestamp"}
        assert fields <= {field for line in lines if line["event"] in events for field in line}, query


def test_the_life_cycle_spares_journals_and_the_current_state():
    bucket = offline().properties("Bucket")
    assert bucket["VersioningConfiguration"]["Status"] == "Enabled"
    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert TEMPLATE["Resources"]["Bucket"]["DeletionPolicy"].startswith("Retain")
    for rule in bucket["LifecycleConfiguration"]["Rules"]:
        assert not "state/journals/".startswith(rule["Prefix"]) and "journals" not in rule["Prefix"]
        assert "ExpirationInDays" not in rule or rule["Prefix"] in ("reports/", "athena/", "state/damaged/")


def test_s3_traffic_takes_a_gateway_endpoint():
    own, given = offline(), offline(VpcId="vpc-1", SubnetIds="subnet-1,subnet-2", RouteTableIds="rtb-1")
    assert own.properties("S3Endpoint")["RouteTableIds"] == [own.properties("SubnetARoutes")["RouteTableId"]]
    assert given.properties("S3Endpoint")["RouteTableIds"] == ["rtb-1"] and not given.of_type("AWS::EC2::VPC")
    network = given.properties("Trigger")["Target"]["EcsParameters"]["NetworkConfiguration"]["AwsvpcConfiguration"]
    assert (network["Subnets"], network["AssignPublicIp"]) == (["subnet-1", "subnet-2"], "DISABLED")
    assert not own.of_type("AWS::EC2::NatGateway")


@pytest.mark.parametrize("mode", TEMPLATE["Parameters"]["Mode"]["AllowedValues"])
def test_each_mode_reaches_only_what_it_names(mode):
    stack = offline(Mode=mode, CheckViews="true", DataKeyArns="k1,k2", StateKeyArn="k3", CatalogKeyArn="k4")
    statements, views, sync = stack.statements(), "views" in mode, "sync" in mode
    actions = {action for statement in statements for action in listed(statement["Action"])}
    assert not any("*" in action for action in actions)

    def on(resource: str) -> set[str]:
        return {action for action in actions if allows(statements, action, resource)} - {"glue:GetSchemaVersion"}

    def writes(table: str) -> set[str]:
        return {action for action in on(f"{GLUE}table/{table}") if "Get" not in action}

    assert on("arn:aws:s3:::raw") == {"s3:ListBucket"} and on("arn:aws:s3:::raw/a/b") == {"s3:GetObject"}
    assert not on("arn:aws:s3:::other/a") | on(f"{GLUE}database/hr") | on(f"{GLUE}table/hr/pay_corrected")
    assert not on(GLUE.replace("us-east-1", "eu-west-1") + "catalog")
    assert "s3:DeleteObject" not in actions and on("k2") == {"kms:Decrypt"}
    assert ("kms:Encrypt" in on("k4")) == (views or sync)
    assert bool(writes("logs/hits")) == sync and not writes("logs/hits") & {"glue:CreateTable", "glue:DeleteTable"}
    assert ("glue:DeleteTable" in writes("logs/hits_corrected")) == bool(writes("gluedrift/helper")) == views


def grants(**given: str) -> set[str]:
    statements = offline(**given).statements()
    return {f"{statement['Sid']} {action}" for statement in statements for action in listed(statement["Action"])}


def unused(stack: Stack, gate: Gate) -> set[str]:
    """The role's actions that no request needed, statement by statement."""
    assert not gate.denied
    return {
        f"{statement['Sid']} {action}"
        for statement in stack.statements()
        for action in listed(statement["Action"])
        if not any(
            own == action and allows([statement], own, at)
            for own, at in gate.used
            if at != GLUE + "catalog" or own == "glue:GetDatabases"
        )
    }


def undo(stack: Stack, gate: Gate, log: list[dict]) -> None:
    done = gate.run("undo", log[-1]["run_id"], "--apply", env=stack.container()[1])
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_audit_needs_all_of_its_policy_and_no_more():
    stack = deployed(FOR_VIEWS + [case for case in cases.CASES if case.parts.keys() == {""} and case.view][:1])
    [name], gate = stack.ids["Databases"], Gate(stack.statements())
    schema = '{"type": "record", "name": "r", "fields": [{"name": "id", "type": "int"}]}'
    version = kit.glue.create_schema(SchemaName=name, DataFormat="AVRO", Compatibility="NONE", SchemaDefinition=schema)
    storage = kit.descriptor(kit.AVRO, "", f"s3://{name}/registered/")
    storage["SchemaReference"] = {"SchemaVersionId": version["SchemaVersionId"]}
    kit.glue.create_table(DatabaseName=name, TableInput={"Name": "registered", "StorageDescriptor": storage})
    kit.load_part(name, FOR_VIEWS[0], "dt=3", kit.Part([kit.parquet(surprise=[1])]))
    # Views that someone else made are checked too.
    environment = stack.container()[1] | {"GLUEDRIFT_AUTO_FIX": "*", "GLUEDRIFT_STATE": f"s3://{name}/state"}
    assert any(line["event"] == "action" for line in log_of(Gate().run("run", "--once", env=environment)))
    run_task(stack, gate)
    run_task(stack, gate, "--database", name + "*")
    assert unused(stack, gate) == {
        "ReadViews glue:GetTables",  # for a ViewDatabase
        "UseTables glue:GetTables",  # Glue lists only the tables on which it is allowed; the gate does not filter
        "ListOwnBucket s3:ListBucket",  # without it, S3 denies a key that is merely missing; moto does not
    }


@pytest.mark.parametrize("elsewhere", [False, True])
def test_views_need_all_of_their_policy_and_no_more(elsewhere):
    [case], place = FOR_VIEWS, {"ViewDatabase": "views" + os.urandom(4).hex()} if elsewhere else {}
    stack = deployed([case], Mode="views", CheckViews="true", **place)
    [name], gate = stack.ids["Databases"], Gate(stack.statements())
    run_task(stack, gate)
    # Someone damages the helper. A run restores it, and its undo takes that back.
    helpers = stack.ids["HelperDatabase"]
    helper = kit.glue.get_tables(DatabaseName=helpers, NextToken="0")["TableList"][0]
    kept = {key: helper[key] for key in ("Name", "Parameters", "PartitionKeys", "StorageDescriptor")}
    kit.glue.update_table(DatabaseName=helpers, TableInput=kept)
    kit.glue.delete_partition(DatabaseName=helpers, TableName=helper["Name"], PartitionValues=["2"])
    undo(stack, gate, run_task(stack, gate))
    # More drift replaces the helper, and refreshes the view.
    kit.load_part(name, case, "dt=3", case.parts["dt=2"])
    assert [line["status"] for line in run_task(stack, gate) if line["event"] == "action"] == ["applied"]
    kit.glue.delete_table(DatabaseName=place.get("ViewDatabase", name), Name=case.name + "_corrected")
    undo(stack, gate, run_task(stack, gate))
    # Athena asks for these with its caller's rights, and the lab's Athena runs no query.
    for_athena = {own for own in grants(Mode="views", CheckViews="true") if own.startswith("Athena")}
    for_athena |= {
        f"{sid} glue:{action}"
        for sid in ("UseDatabases", "UseTables")
        for action in ("GetPartition", "BatchGetPartition")
    }
    assert unused(stack, gate) - grants() == for_athena
    assert not for_athena & grants(Mode="views")


def test_sync_needs_all_of_its_policy_and_no_more():
    stack = deployed(FOR_SYNC, Mode="sync", Config='[sync]\nallow = ["add-columns", "widen"]\ngrace = "0s"')
    gate = Gate(stack.statements())
    undo(stack, gate, run_task(stack, gate))
    assert unused(stack, gate) - grants() == set()
