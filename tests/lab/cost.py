"""Measures the daily runs over 3,000 tables, and prices a month of them as deploy/template.yaml runs them.

    lab py cost.py BINARY [--tables N] [--days N]

The lake is simlake's, with 20 ms latency. Each table has 60 daily partitions of 3 objects, and gains one a day.
60% are Parquet, 25% gzipped JSON and 15% CSV; one in 50 has a finding. The state goes to its S3 too.
It measures `audit`, and adds what `run` does beyond that: a lease, reports, and a log as long as the JSON lines.
Every setting is the default, so Glue's pace makes each run last over two minutes. Use a release build.
"""

import argparse
import datetime
import json
import random
import urllib.request
from urllib.parse import unquote

import kit
import simlake
from bench_files import ENCODINGS, VALUES
from bench_timing import LATENCY, Run, measure

PARTITIONS, OBJECTS, COLUMNS, ROWS, MONTH = 60, 3, 16, 20, 30
MIX = ["parquet"] * 12 + ["json.gz"] * 5 + ["csv"] * 3

# List prices in us-east-1, in dollars, with no free tier.
REQUEST = {"glue": 1e-6, "LIST": 5e-6, "GET": 4e-7, "PUT": 5e-6}
TASK_HOUR = 0.25 * 0.04048 + 0.5 * 0.004445 + 0.005  # vCPU, memory and a public address
LOG_GB, S3_GB_MONTH, METRIC_MONTH, ALARM_METRIC_MONTH, DASHBOARD_MONTH = 0.50, 0.023, 0.30, 0.10, 3.00


class GrowingLake(simlake.Service):
    """Takes PUTs below gluedrift/, and adds a day of partitions on GET /lab/next-day."""

    def __init__(self, tables: int) -> None:
        super().__init__(simlake.Lake(), LATENCY, 0)
        r = random.Random(1)
        types = {f"c{n}": kind for n, kind in enumerate((list(VALUES) * COLUMNS)[:COLUMNS])}
        data = {name: [VALUES[kind](r) for _ in range(ROWS)] for name, kind in types.items()}
        self.bodies, self.days = {}, 0
        for suffix in set(MIX):
            encode = ENCODINGS[suffix].encode
            self.bodies[suffix] = [encode(types, rows) for rows in (data, data | {"c0": [None] * ROWS})]
        for n in range(tables):
            name, columns = f"t{n}", ";".join(map(" ".join, types.items()))
            self.lake.partitions[name] = []
            self.lake.tables[name] = {
                "Name": name, "DatabaseName": "bench", "PartitionKeys": kit.parse_columns("dt string"),
                "StorageDescriptor": kit.descriptor(ENCODINGS[MIX[n % len(MIX)]].declared, columns, f"s3://bench/{name}/"),
            }  # fmt: skip
        self.grow(PARTITIONS)

    def grow(self, days: int) -> None:
        for day in range(self.days, self.days + days):
            value = str(datetime.date(2026, 4, 1) + datetime.timedelta(day))
            for n, (name, values) in enumerate(self.lake.partitions.items()):
                suffix = MIX[n % len(MIX)]
                body = self.bodies[suffix][n % 50 == 0 and day == PARTITIONS - 2]
                values.append(value)
                self.lake.objects.update({f"{name}/dt={value}/part-{part}.{suffix}": body for part in range(OBJECTS)})
        self.days, self.keys = self.days + days, sorted(self.lake.objects)

    def answer(self, method: str, target: str, headers: dict, body: bytes, throttled: bool):
        key = unquote(target.partition("?")[0]).removeprefix("/bench/")
        if target == "/lab/next-day":
            self.grow(1)
            return 200, "", b""
        if method != "PUT" or not key.startswith("gluedrift/"):
            return super().answer(method, target, headers, body, throttled)
        self.served.update({"PUT": 1, "state_bytes": len(body)})
        self.lake.objects[key] = body
        return 200, f"ETag: {simlake.etag(key)}\r\n", b""


def requests_usd(run: Run) -> float:
    return sum(run.requests.get(kind, 0) * price for kind, price in REQUEST.items())


def task_seconds(run: Run) -> float:
    """A quarter of a vCPU stretches the CPU time fourfold. Starting the task takes about a minute."""
    return max(run.seconds, 4 * run.cpu) + 60


def month(runs: list[Run]) -> dict[str, float]:
    """The measured days, then the last of them for the rest of the month."""
    days, last = (runs + runs[-1:] * MONTH)[:MONTH], runs[-1]
    seconds = sum(map(task_seconds, days))
    daemon_puts = seconds / 10 + 8 * MONTH  # the lease's renewals, then reports and alerts
    kept = 8 * last.requests["state_bytes"] + 90 * 3 * len(last.output)  # by the bucket's life cycle
    return {
        "S3 and Glue requests": sum(map(requests_usd, days)) + daemon_puts * REQUEST["PUT"],
        "Fargate and its public address": seconds / 3600 * TASK_HOUR,
        "Log": sum(len(run.output) for run in days) / 1e9 * LOG_GB,
        "State and reports in S3": kept / 1e9 * S3_GB_MONTH,
        "9 metrics": 9 * METRIC_MONTH,
        "3 alarms on 5 metrics": 5 * ALARM_METRIC_MONTH,
        "Dashboard": DASHBOARD_MONTH,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--tables", type=int, default=3000)
    parser.add_argument("--days", type=int, default=4)
    options = parser.parse_args()
    command = [options.binary, "audit", "--database", "bench", "--format", "jsonl", "--state", "s3://bench/gluedrift"]
    runs = []
    with simlake.serving(GrowingLake(options.tables)) as endpoint:
        for day in range(1, options.days + 1):
            runs.append(measure(f"day {day}", command, endpoint))
            lines = list(map(json.loads, runs[-1].output.splitlines()))
            assert sum(line.get("status") == "audited" for line in lines) == options.tables, lines[-1]
            read = sum(line["coverage"]["objects_read"] for line in lines if "coverage" in line)
            found = sum(line.get("severity") == "warning" for line in lines)
            usd = requests_usd(runs[-1])
            print(f"{'':16} ${usd:.3f} in requests, {read} objects known, {found} warnings", flush=True)
            urllib.request.urlopen(endpoint + "/lab/next-day").close()
    costs = month(runs)
    for item, usd in (costs | {"A month": sum(costs.values())}).items():
        print(f"{item:32} ${usd:5.2f}")
    raise SystemExit(sum(costs.values()) >= 10)


if __name__ == "__main__":
    main()
