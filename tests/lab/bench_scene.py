"""A generated lake with the faults planted in it, and how each command's output is held against them."""

import json
import re
from dataclasses import dataclass, field
from random import Random

import kit
import simlake
from bench_files import ENCODINGS, Columns, Types, blanked, hive

LISTED_PARTITIONS = 1000  # a finding names no more


@dataclass
class Scene:
    lake: simlake.Lake = field(default_factory=simlake.Lake)
    plants: dict[tuple[str, str | None], set[str]] = field(default_factory=dict)  # (table, column) -> partitions
    job: dict = field(default_factory=lambda: {"tables": {}})  # what peers.py is told
    blanks: int = 0  # what it must answer: the pairs of a partition and a column that is all NULL there

    def declare(self, table: str, suffix: str, types: Types, partitions: int) -> list[str]:
        """Returns the values of its partitions, oldest first."""
        columns, form = ";".join(f"{name} {hive(kind)}" for name, kind in types.items()), ENCODINGS[suffix].declared
        self.lake.tables[table] = {
            "Name": table, "DatabaseName": simlake.NAME, "TableType": "EXTERNAL_TABLE", "VersionId": "1",
            "PartitionKeys": kit.parse_columns("dt string"), "Parameters": {},
            "StorageDescriptor": kit.descriptor(form, columns, f"s3://{simlake.NAME}/{table}/"),
        }  # fmt: skip
        self.job["tables"][table] = types
        self.job |= {"suffix": suffix, "regex": form.parameters.get("input.regex")}
        return self.lake.partitions.setdefault(table, [f"p{n:07}" for n in range(partitions)])

    def fill(self, table: str, values: list[str], suffix: str, body: bytes | simlake.Joined, files: int = 1) -> None:
        self.lake.objects |= {f"{table}/dt={value}/part-{n}.{suffix}": body for value in values for n in range(files)}

    def plant(self, table: str, column: str | None, values: list[str]) -> None:
        self.plants.setdefault((table, column), set()).update(f"dt={value}" for value in values)

    def add_tables(
        self,
        r: Random,
        suffix: str,
        types: Types,
        data: Columns,
        *,
        tables: float = 1,
        partitions: float,
        files: int = 1,
        blank: str | None = None,
    ) -> "Scene":
        """Like tables. In two partitions of each, `blank` (by default the last column) is NULL throughout."""
        blank, encode = blank or list(types)[-1], ENCODINGS[suffix].encode
        healthy, planted, first = encode(types, data), encode(types, blanked(data, blank)), len(self.lake.tables)
        for table in (f"t{first + n}" for n in range(max(1, round(tables)))):
            values = self.declare(table, suffix, types, max(4, round(partitions)))
            chosen = r.sample(values, 2)
            self.fill(table, values, suffix, healthy, files)
            self.fill(table, chosen, suffix, planted, files)
            self.plant(table, blank, chosen)
            self.blanks += len(chosen)
        return self


def is_exact_report(output: str, scene: Scene) -> bool:
    """Every table is audited, and each plant has one warning or error, in its own partitions. Nothing else has."""
    report = json.loads(output)
    raised = [f for f in report["findings"] if f["severity"] != "info" and f["kind"] != "null_rate_shift"]

    def is_planted(finding: dict) -> bool:
        planted = scene.plants.get((finding["table"], finding["column"]), set())
        newest = sorted(planted, reverse=True)[:LISTED_PARTITIONS]
        return (finding["partitions"], finding["partition_count"]) == (newest, len(planted))

    return (
        [table["status"] for table in report["tables"]] == ["audited"] * len(scene.lake.tables)
        and len(raised) == len(scene.plants)
        and {(finding["table"], finding["column"]) for finding in raised} == scene.plants.keys()
        and all(map(is_planted, raised))
    )


def is_exact_page(output: str, scene: Scene) -> bool:
    return is_exact_report(re.search(r'<script type="application/json" id="report">(.*?)</script>', output)[1], scene)


def is_exact_fix(output: str, scene: Scene) -> bool:
    """Each table gets a view that retypes its planted columns and no others, and loses no value."""
    plans = json.loads(output)["tables"]
    changes = [(plan["table"], change) for plan in plans if plan["view"] for change in plan["view"]["columns"]]
    return (
        all(plan["status"] == "planned" for plan in plans)
        and {(table, change["column"]) for table, change in changes} == scene.plants.keys()
        and not any(change["lost"] for _, change in changes)
    )


def is_exact_sync(output: str, scene: Scene) -> bool:
    """The plan declares the planted columns, and registers the partitions that are planted on no column."""
    plans, columns, registered = json.loads(output)["tables"], set(), {}
    for table, change in ((plan["table"], step["change"]) for plan in plans for step in plan["steps"]):
        if change["object"] == "table":
            before, after = (change["delta"][side]["StorageDescriptor"]["Columns"] for side in ("before", "after"))
            columns |= {(table, column["Name"]) for column in after if column not in before}
        for delta in change.get("deltas", []):
            if not delta["before"]:
                registered.setdefault((table, None), set()).add("dt=" + delta["after"]["Values"][0])
    return (
        all(plan["status"] == "planned" for plan in plans)
        and columns | registered.keys() == scene.plants.keys()
        and all(scene.plants[key] == partitions for key, partitions in registered.items())
    )
