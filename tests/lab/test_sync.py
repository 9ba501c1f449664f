"""`sync`, `undo` and the daemon's action on moto, with each opt-in edit read back through Trino."""

import json
import os
import subprocess

import kit
import pytest
from arrays import decimals
from kit import LAZY, OPENX, PARQUET, Case, Part, delimited, glue, jsonl, parquet

ROW, ROWS = delimited("1,a\n"), "id int; note string"
WIDE = Case("t", LAZY, ROWS, {"dt=1": ROW, "dt=2": delimited("3000000000,b\n"), "dt=3": Part([ROW], registered=False)})
NESTED = jsonl('{"id":1,"u":{"a":1}}'), jsonl('{"id":2,"u":{"a":2,"b":"x"},"tag":"new"}')
PROJECTED = {"projection.enabled": "true", "projection.dt.type": "integer", "projection.dt.range": "1,1"}


# The edit that each table needs, and a change that its plan must name.
OPT_IN = [
    ("backfill", "dt=1", Case("older", LAZY, ROWS, {"dt=1 10%3A30": Part([ROW], registered=False), "dt=2": ROW})),
    (
        "add-columns",
        "add u.b string",
        Case("nested", OPENX, "id int; u struct<a:int>", {"dt=1": NESTED[0], "dt=2": NESTED[1]}),
    ),
    (
        "add-columns",
        "add tag string",
        Case(
            "appended",
            LAZY,
            ROWS,
            {"dt=1": delimited("id,note\n1,a\n", True), "dt=2": delimited("id,note,tag\n2,b,new\n", True)},
            parameters=kit.HEADER,
        ),
    ),
    ("widen", "to int", Case("small", LAZY, "id smallint", {"dt=1": delimited("1\n"), "dt=2": delimited("70000\n")})),
    (
        "widen",
        "to varchar(8)",
        Case("short", LAZY, "s varchar(2)", {"dt=1": delimited("ab\n"), "dt=2": delimited("abcde\n")}),
    ),
    (
        "widen",
        "to decimal(12,2)",
        Case(
            "money",
            PARQUET,
            "x decimal(4,2)",
            {"dt=1": parquet(x=decimals(4, 2, "1.25")), "dt=2": parquet(x=decimals(12, 2, "1234567.25"))},
        ),
    ),
    ("drop-empty", "dt=1", Case("hollow", LAZY, ROWS, {"dt=1": Part([]), "dt=2": ROW, "dt=3": ROW})),
    ("relocate", "dt=2", Case("astray", LAZY, ROWS, {"dt=1": ROW, "dt=2": Part([ROW], location="old/2")})),
    ("serde", "field.delim", Case("semicolons", LAZY, ROWS, {"dt=1": delimited("1;a\n2;b\n", sep=";")})),
    ("serde", "field.delim", Case("one_piped", LAZY, ROWS, {"dt=1": ROW, "dt=2": delimited("1|a\n2|b\n", sep="|")})),
    ("serde", "skip.header", Case("headed", LAZY, ROWS, {"dt=1": delimited("id,note\n1,a\n", True)})),
    ("serde", "OpenCSVSerde", Case("quoted", LAZY, "id string; note string", {"dt=1": delimited('"1","a, b"\n')})),
    (
        "serde",
        "mapping.user_id",
        Case(
            "renamed", OPENX, "id int; user_id int", {"": jsonl('{"id":1,"userId":7}').meaning({"id": 1, "user_id": 7})}
        ),
    ),
    (
        "projection",
        "range=1,2",
        Case("beyond", LAZY, ROWS, {f"dt={n}": Part([ROW], registered=False) for n in (1, 2)}, parameters=PROJECTED),
    ),
]


@pytest.fixture(autouse=True)
def own_journals(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def gluedrift(*arguments: str, code: int = 0) -> str:
    done = subprocess.run([os.environ["LAB_BINARY"], *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout or done.stderr


def sync(database: str, *flags: str, code: int = 0) -> str:
    return gluedrift("sync", "--database", database, "--grace", "0s", *flags, code=code)


def records(database: str, table: str = "t") -> list[dict]:
    """The table and its partitions, without what Glue keeps up by itself."""
    partitions = glue.get_partitions(DatabaseName=database, TableName=table)["Partitions"]
    found = [glue.get_table(DatabaseName=database, Name=table)["Table"], *sorted(partitions, key=lambda p: p["Values"])]
    return [{k: v for k, v in one.items() if k not in ("VersionId", "UpdateTime", "CreationTime")} for one in found]


@pytest.mark.trino
def test_each_opt_in_edit_is_offered_and_then_reads_back():
    cases = [case for _, _, case in OPT_IN]
    database = kit.load("optin", cases)
    plans = {plan["table"]: plan for plan in json.loads(sync(database, "--apply", "--format", "json"))["tables"]}
    offered = {name: ({offer["allow"] for offer in plan["offers"]}, plan["steps"]) for name, plan in plans.items()}
    assert offered == {case.name: ({edit}, []) for edit, _, case in OPT_IN}

    allow = "--allow", ",".join({edit for edit, _, _ in OPT_IN})
    sections = {section.split("\n")[0]: section for section in sync(database, *allow, "--apply").split("\n\n")}
    for edit, change, case in OPT_IN:
        section = sections[f"{database}.{case.name}"]
        assert change in section and f"opt-in: {edit}" in section, section
    verdicts = kit.each(lambda case: kit.judge(case.relation(database), case.meant()), cases)
    assert {case.name: why for case, (impact, why) in zip(cases, verdicts, strict=True) if impact != "none"} == {}
    assert "Nothing to change in" in sync(database, *allow)


def test_apply_keeps_every_field_and_undo_restores_them():
    database = kit.load("fields", [Case("t", LAZY, ROWS, WIDE.parts | {"dt=0": Part([])})])

    def furnished(record: dict, owner: str) -> dict:
        own, storage = {"of": owner}, record["StorageDescriptor"]
        storage |= {
            "Columns": [column | {"Comment": owner, "Parameters": own} for column in storage["Columns"]],
            "AdditionalLocations": [f"s3://{database}/more/"],
            "Compressed": True,
            "NumberOfBuckets": 1,
            "BucketColumns": ["note"],
            "SortColumns": [{"Column": "note", "SortOrder": 1}],
            "SerdeInfo": storage["SerdeInfo"] | {"Name": owner},
            "Parameters": own,
            "SkewedInfo": {
                "SkewedColumnNames": ["note"],
                "SkewedColumnValues": ["a"],
                "SkewedColumnValueLocationMaps": own,
            },
            "StoredAsSubDirectories": True,
        }
        return {"StorageDescriptor": storage, "Parameters": own, "LastAccessTime": 1e9, "LastAnalyzedTime": 1.1e9}

    table, *partitions = records(database)
    keys = [{"Name": "dt", "Type": "string", "Comment": "day"}]
    more = {"Name": "t", "Description": "d", "Owner": "o", "Retention": 7, "TableType": "EXTERNAL_TABLE"}
    glue.update_table(DatabaseName=database, TableInput=furnished(table, "table") | more | {"PartitionKeys": keys})
    for partition in partitions:
        values = partition["Values"]
        record = furnished(partition, values[0]) | {"Values": values}
        glue.update_partition(DatabaseName=database, TableName="t", PartitionValueList=values, PartitionInput=record)
    before = records(database)

    sync(database, "--allow", "widen,drop-empty", "--apply")
    *kept, new = records(database)
    assert new["Values"] == ["3"]
    for record in kept:
        assert record["StorageDescriptor"]["Columns"][0]["Type"] == "bigint"
        record["StorageDescriptor"]["Columns"][0]["Type"] = "int"
    assert kept == [before[0], *before[2:]]
    gluedrift("undo", code=1)
    gluedrift("undo", "--apply")
    assert records(database) == before


def test_a_saved_plan_is_applied_exactly_unless_the_catalog_has_moved(tmp_path):
    database, plan = kit.load("saved", [WIDE]), str(tmp_path / "plan.json")
    sync(database, "--allow", "widen", "--out", plan, code=1)
    kit.load_part(database, WIDE, "dt=4", Part([ROW], registered=False))
    gluedrift("sync", "--plan", plan, "--apply")
    assert [partition["Values"] for partition in records(database)[1:]] == [["1"], ["2"], ["3"]]

    gluedrift("undo", "--apply")
    glue.delete_partition(DatabaseName=database, TableName="t", PartitionValues=["1"])
    moved = records(database)
    assert "the catalog has moved" in gluedrift("sync", "--plan", plan, "--apply", code=2)
    assert records(database) == moved


def test_an_unusual_drop_needs_the_partitions_named():
    database = kit.load("drops", [Case("t", LAZY, ROWS, {"dt=1": Part([]), "dt=2": Part([]), "dt=3": ROW})])
    assert "unusual" in sync(database, "--allow", "drop-empty", "--apply", code=2)
    sync(database, "--allow", "drop-empty", "--apply", "--partitions", "dt < '3'")
    assert [partition["Values"] for partition in records(database)[1:]] == [["3"]]


def test_undo_of_fix_removes_the_view_and_its_helpers(monkeypatch):
    database = kit.load("unfix", [Case("t", LAZY, ROWS, {"dt=1": ROW, "dt=2": delimited("1.5,b\n")})])
    monkeypatch.setenv("GLUEDRIFT_CONFIG_TOML", f"fix.helper_database = '{database}_helpers'")

    def names() -> list[str]:
        pages = (glue.get_paginator("get_tables").paginate(DatabaseName=database + end) for end in ("", "_helpers"))
        return [table["Name"] for each in pages for page in each for table in page["TableList"]]

    gluedrift("fix", "--database", database, "--apply")
    assert "t_corrected" in names() and len(names()) > 2
    gluedrift("undo", "--apply")
    assert names() == ["t"]


def test_the_daemon_syncs_the_tables_and_edits_that_it_is_given(tmp_path, monkeypatch):
    database = kit.load("daemon", [Case(name, LAZY, ROWS, WIDE.parts) for name in ("t", "plain", "other")])
    monkeypatch.setenv("GLUEDRIFT_CONFIG_TOML", f"[[tables]]\nmatch = '{database}.t'\nallow = ['widen']")
    state = "--state", str(tmp_path / "state")

    def actions(*flags: str) -> dict:
        log = gluedrift("run", "--once", "--database", database, "--grace", "0s", *state, *flags)
        return {event["table"]: event for event in map(json.loads, log.splitlines()) if event["event"] == "action"}

    before = records(database)
    assert actions() == {}
    events = actions("--auto-sync", f"{database}.t,{database}.plain")
    assert {table: event["changes"] for table, event in events.items()} == {
        "t": ["update the table", "update 2 partitions to follow the table", "register 1 partition"],
        "plain": ["register 1 partition"],
    }
    assert "Nothing to undo" in gluedrift("undo", *state, "--apply")
    gluedrift("undo", events["t"]["run_id"], *state, "--apply")
    assert [record["StorageDescriptor"]["Columns"] for record in records(database)] == [kit.parse_columns(ROWS)] * len(
        before
    )
