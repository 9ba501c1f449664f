"""Runs the daemon over a lake that grows by the day, and prices a month of it as deploy/template.yaml runs it.

    lab py cost.py BINARY [--tables N] [--days N]

living_lake.py has the lake. After four weeks, a week of daily runs is measured on small objects, and then one run on
objects of real sizes. With --days, the lake grows to that age and another week is measured. The allowance is the
default's share for so many tables, and all figures are scaled to 3,000. Use a release build, with the lab down.
"""

import argparse
import json
import statistics
import urllib.request
from dataclasses import dataclass, replace

import clock
import simlake
from bench_timing import Run, measure
from living_lake import LivingLake

TABLES, MONTH, WEEK, HISTORY = 3000, 30, 7, 28
GOAL_USD, GOAL_STATE_MIB, GOAL_SLOWDOWN = 12, 500, 1.5
LEFT = "objects_unread", "objects_partly_read", "partitions_unlisted"

# List prices in us-east-1, in dollars, with no free tier.
REQUEST = {"glue": 1e-6, "LIST": 5e-6, "GET": 4e-7, "HEAD": 4e-7, "PUT": 5e-6}
TASK_HOUR = 0.04048 + 2 * 0.004445 + 0.005  # a vCPU, 2 GB and a public address
LOG_GB, S3_GB_MONTH, METRIC_MONTH, ALARM_METRIC_MONTH, DASHBOARD_MONTH, ATHENA_TB = 0.50, 0.023, 0.30, 0.10, 3.00, 5.00
# A task starts in about a minute, and renews its lease six times in one.
START_SECONDS, SECONDS_A_RENEWAL = 60, 10


@dataclass
class Daemon:
    binary: str
    endpoint: str
    tables: int

    def ask(self, path: str):
        return json.load(urllib.request.urlopen(f"{self.endpoint}/lab/{path}"))

    def run(self, label: str, days: int, *flags: str, is_real: bool = False) -> tuple[Run, dict]:
        """Grows the lake first. Returns what it gained too."""
        added = self.ask(f"grow?days={days}" + "&real=1" * is_real)
        command = [self.binary, "run", "--once", "--database", simlake.NAME, "--free-transfer", *flags]
        command += ["--state", "s3://bench/gluedrift/state", "--reports", "s3://bench/gluedrift/reports"]
        config = f"sample.usd = {0.2 * self.tables / TABLES}"
        variables = clock.variables(added["now"]) | {"GLUEDRIFT_CONFIG_TOML": config}
        run = measure(label, command, self.endpoint, patience=4 * 3600, **variables)
        events = list(map(json.loads, run.output.splitlines()))
        left = sum(event["coverage"][count] for event in events if event["event"] == "table" for count in LEFT)
        assert (events[-1]["TablesAudited"], left) == (self.tables, 0), f"{left} left: {events[-1]}"
        found = {event["table"] for event in events if event.get("change") == "new"}
        assert found == set(added["drifted"]), found
        return run, added

    def week(self, first_day: int) -> Run:
        """The mean of its runs, but for the peak of memory."""
        runs = [self.run(f"day {first_day + day}", 1)[0] for day in range(WEEK)]
        kinds = {kind for run in runs for kind in run.requests}
        requests = {kind: statistics.mean(run.requests.get(kind, 0) for run in runs) for kind in kinds}
        seconds, cpu = (statistics.mean(getattr(run, name) for run in runs) for name in ("seconds", "cpu"))
        return Run(runs[-1].output, seconds, max(run.mib for run in runs), requests, cpu)


def month(day: Run, state_bytes: int, scale: float) -> dict[str, float]:
    """The task has one core, which the run keeps busy."""
    seconds = day.cpu * scale + START_SECONDS
    requests = sum(day.requests.get(kind, 0) * price for kind, price in REQUEST.items()) * scale
    # The bucket keeps the state's old versions for a week, and reports for 90 days.
    kept = state_bytes + WEEK * day.requests["state_bytes"] + 90 * day.requests["report_bytes"] / 2
    return {
        "S3 and Glue requests": MONTH * (requests + seconds / SECONDS_A_RENEWAL * REQUEST["PUT"]),
        "Fargate and its public address": MONTH * seconds / 3600 * TASK_HOUR,
        "Log": MONTH * len(day.output) * scale / 1e9 * LOG_GB,
        "State and reports in S3": kept * scale / 1e9 * S3_GB_MONTH,
        "10 metrics": 10 * METRIC_MONTH,
        "3 alarms on 5 metrics": 5 * ALARM_METRIC_MONTH,
        "Dashboard": DASHBOARD_MONTH,
    }


def report(title: str, week: Run, reading_cpu: float, state_bytes: int, scale: float) -> bool:
    """`reading_cpu` is what objects of real sizes add to a run. Returns whether the month meets its goal."""
    day = replace(week, cpu=week.cpu + reading_cpu)
    costs = month(day, state_bytes, scale)
    requests = {kind: round(day.requests.get(kind, 0) * scale) for kind in REQUEST}
    print(f"{title}: {day.cpu * scale / 60:.0f} minutes of a core and {requests} a day, ", end="")
    print(f"{state_bytes * scale / 2**20:.0f} MiB of state")
    for item, usd in (costs | {f"A month (goal ${GOAL_USD})": sum(costs.values())}).items():
        print(f"  {item:32} ${usd:5.2f}", flush=True)
    return sum(costs.values()) < GOAL_USD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--tables", type=int, default=TABLES // 10)
    parser.add_argument("--days", type=int, default=0)
    options = parser.parse_args()
    scale = TABLES / options.tables
    with simlake.serving(LivingLake(options.tables)) as endpoint:
        daemon = Daemon(options.binary, endpoint, options.tables)
        daemon.run("history", HISTORY, "--full")
        young = daemon.week(HISTORY + 1)
        real, added = daemon.run("real sizes", 1, is_real=True)
        reading_cpu = real.cpu - young.cpu
        print(f"A day: {added['objects'] * scale:.0f} objects, {added['bytes'] * scale / 2**30:.0f} GiB")
        print(f"Athena would charge ${MONTH * added['bytes'] * scale / 2**40 * ATHENA_TB:.2f} a month to scan them")
        goals = [report("The first month", young, reading_cpu, daemon.ask("state"), scale)]
        age = HISTORY + WEEK + 1
        if options.days > age + WEEK:
            while (days := min(2 * MONTH, options.days - WEEK - age)) > 0:
                daemon.run(f"day {(age := age + days)}", days, "--full")
            old, state_bytes = daemon.week(age + 1), daemon.ask("state")
            goals.append(report(f"Day {options.days}", old, reading_cpu, state_bytes, scale))
            slowdown = (old.cpu + reading_cpu) / (young.cpu + reading_cpu)
            print(f"A run takes {slowdown:.2f} times the CPU of the first month's (goal {GOAL_SLOWDOWN})")
            print(f"On small objects alone: {old.seconds / young.seconds:.2f} times as long, in {old.mib:.0f} MiB")
            goals += [slowdown <= GOAL_SLOWDOWN, state_bytes * scale / 2**20 < GOAL_STATE_MIB]
    raise SystemExit(not all(goals))


if __name__ == "__main__":
    main()
