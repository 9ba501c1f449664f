"""Iceberg and Delta tables that Trino writes, and what gluedrift and Trino each say of them."""

import json
import os
import subprocess

import kit
import trino

CATALOGS = ("iceberg", "delta")
ERASED_ON_UPDATE = ("DatabaseName", "CreateTime", "UpdateTime", "CatalogId", "VersionId", "CreatedBy")


def gluedrift(*args: object) -> subprocess.CompletedProcess:
    return subprocess.run([os.environ["LAB_BINARY"], *map(str, args)], capture_output=True, text=True, timeout=120)


def problems(report: dict) -> set[tuple]:
    return {(f["severity"], f["kind"], f["column"]) for f in report["findings"] if f["severity"] != "info"}


class Table:
    """A table `t`, alone in a new database and bucket."""

    def __init__(self, catalog: str, columns: str, partitions: tuple[str, ...] = ("dt",), **properties: object):
        self.catalog, self.database = catalog, kit.load(catalog, [])
        self.name = f"{self.database}.t"
        listed = f"ARRAY[{', '.join(map(repr, partitions))}]"
        own = {"partitioning" if catalog == "iceberg" else "partitioned_by": listed} if partitions else {}
        own |= {"location": f"'s3://{self.database}/t'"} | {key: repr(value) for key, value in properties.items()}
        self.sql(f"CREATE TABLE @ ({columns}) WITH ({', '.join(f'{key} = {value}' for key, value in own.items())})")

    def sql(self, *statements: str) -> list[dict]:
        """Runs statements in which @ is the table, and returns the last one's rows."""
        return [kit.query(statement.replace("@", self.name), self.catalog) for statement in statements][-1]

    def fails_in_trino(self, catalog: str | None = None) -> bool:
        try:
            kit.query(f"SELECT * FROM {self.name}", catalog or self.catalog)
        except trino.exceptions.TrinoQueryError:
            return True
        return False

    def record(self) -> dict:
        return kit.glue.get_table(DatabaseName=self.database, Name="t")["Table"]

    def edit_record(self, edit) -> None:
        record = {key: value for key, value in self.record().items() if key not in ERASED_ON_UPDATE}
        record.pop("IsRegisteredWithLakeFormation", None)
        edit(record)
        kit.glue.update_table(DatabaseName=self.database, TableInput=record)

    def keys(self, prefix: str = "t/") -> list[str]:
        pages = kit.s3.get_paginator("list_objects_v2").paginate(Bucket=self.database, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def live_keys(self, condition: str = "true") -> list[str]:
        rows = self.sql(f'SELECT DISTINCT "$path" AS path FROM @ WHERE {condition}')
        return sorted(row["path"].split("/", 3)[3] for row in rows)

    def audit(self, *args: object, table: str = "t") -> dict:
        done = gluedrift("audit", "-d", self.database, "-t", table, "-f", "json", *args)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def reported_empty(self, *args: object) -> set[tuple[str, str]]:
        report = self.audit(*args)
        assert report["tables"][0]["status"] == "audited", report["tables"]
        found = [f for f in report["findings"] if f["kind"] == "all_null_column"]
        return {(f["column"], partition) for f in found for partition in f["partitions"] or [""]}

    def empty_in_trino(self, key: str = "dt") -> set[tuple[str, str]]:
        names = [row["Column"] for row in self.sql("DESCRIBE @") if row["Column"] != key]
        counts = ", ".join(f'count("{name}") AS "{name}"' for name in names)
        rows = self.sql(f"SELECT {key}, {counts} FROM @ GROUP BY 1")
        return {(name, f"{key}={row[key]}") for row in rows for name in names if row[name] == 0}
