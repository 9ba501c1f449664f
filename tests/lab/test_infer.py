"""`infer --create` for every format: the table audits clean, and Trino reads the meant rows from it."""

import datetime as dt
import json

import kit
import pytest
from kit import LAZY, Case, Part, avro, delimited, glue, jsonl, orc, parquet
from test_sync import gluedrift, own_journals  # noqa: F401

TYPED = {"id": [1, 2], "day": [dt.date(2026, 1, 2), None], "tags": [["a"], []], "u": [{"x": 1.5}, {"x": 2.5}]}
FOLDERS = {
    "parquet": {"y=2026/m=01": parquet(**TYPED), "y=2026/m=02": parquet(**TYPED)},
    "orc": {"": orc(**TYPED)},
    "avro": {"dt=1": avro({"id": "long", "note": ["null", "string"]}, {"id": 1, "note": "a"})},
    "json": {"at=10%3A30": jsonl('{"id":1,"zip":"01234","u":{"a":[1.5]}}', '{"id":2,"ok":true}').gzipped()},
    "csv": {"dt=1": delimited("id,zip,day,x\n1,01234,2026-01-02,1.5\n2,90210,2026-01-03,\n", True)},
    "tsv": {"": delimited("id\tnote\n1\ta, b\n2\tc\n", True, "\t")},
    "totals": {"": delimited("id;n\n1;2\n2;3\n\nTotal;5\n").meaning({"id": 1, "n": 2}, {"id": 2, "n": 3})},
    "twins": {"": jsonl('{"Zip Code":1,"zip_code":"x"}').meaning({"zip_code_2": 1, "zip_code": "x"})},
    "quoted": {"": delimited('name,path\n"Lee, ""Al""",C:\\temp\nBo,x\n', True)},
}


def folder(name: str) -> Case:
    return Case(name, LAZY, "", {key: Part([file], registered=False) for key, file in FOLDERS[name].items()})


def lake(*cases: Case) -> str:
    """A database without tables, and a bucket with their files."""
    database = kit.load("infer", [])
    for case in cases:
        for name, part in case.parts.items():
            kit.load_part(database, case, name, part)
    return database


def create(database: str, name: str, *flags: str, code: int = 0) -> str:
    return gluedrift("infer", f"s3://{database}/{name}", "--create", f"{database}.{name}", *flags, code=code)


@pytest.mark.trino
def test_each_format_audits_clean_and_reads_back():
    cases = [folder(name) for name in FOLDERS]
    database = lake(*cases)
    kit.each(lambda case: create(database, case.name, "--apply"), cases)
    report = json.loads(gluedrift("audit", "--database", database, "--format", "json"))
    assert [table["status"] for table in report["tables"]] == ["audited"] * len(cases)

    def verdict(case: Case) -> tuple[str, str]:
        return kit.judge(case.relation(database), case.meant(), tuple(case.meant()[0]))

    assert dict(zip(FOLDERS, kit.each(verdict, cases), strict=True)) == dict.fromkeys(FOLDERS, ("none", ""))


def test_create_is_planned_repeatable_and_undone():
    database = lake(folder("parquet"))
    assert "PARTITION (`y` = '2026', `m` = '02')" in gluedrift("infer", f"s3://{database}/parquet/")
    assert "register 2 partitions" in create(database, "parquet", code=1)
    create(database, "parquet", "--apply")
    assert "Nothing to change" in create(database, "parquet", "--apply")

    kit.load_part(database, folder("parquet"), "y=2026/m=03", Part([]))
    assert "someone else has added partitions" in gluedrift("undo", "--apply", code=2)
    glue.delete_partition(DatabaseName=database, TableName="parquet", PartitionValues=["2026", "03"])
    gluedrift("undo", "--apply")
    with pytest.raises(glue.exceptions.EntityNotFoundException):
        glue.get_table(DatabaseName=database, Name="parquet")


def test_create_never_replaces_a_table():
    database = kit.load("infer", [Case("tsv", LAZY, "mine string", FOLDERS["tsv"])])
    assert "a table of that name exists" in create(database, "tsv", "--apply", code=2)
