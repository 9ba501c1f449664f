"""Times a gluedrift binary beside its peers, on a generated lake with planted faults.

    lab py bench.py WORKLOAD [BINARY] [--seed N] [--scale X] [--faults RATE] [--rerun] [--runs N] [--no-peers]

WORKLOAD is a name, several with commas between, or `all`. Each run goes to stderr, and then the tables of
docs/performance.md to stdout. Every request waits 20 ms, as S3 makes it. A run that misses a planted fault, or
finds one that is not there, ends the benchmark. The seed changes the columns, the values and the plants.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import simlake
from bench_scene import Scene
from bench_timing import LATENCY, PATIENCE, Run, measure, median
from bench_workloads import WORKLOADS, Goals, Workload

HERE = Path(__file__).parent
MEMORY_MIB, SCALED_UP_MEMORY_MIB = 256, 512
PEER_NAMES = {
    "duckdb": "DuckDB",
    "polars": "Polars",
    "pyarrow": "PyArrow",
    "pyiceberg": "PyIceberg",
    "deltalake": "delta-rs",
}


@dataclass
class Result:
    name: str
    lake: str
    ours: Run
    goal: float = 0
    peer: tuple[str, Run] | None = None


def fastest_peer(work: Workload, scene: Scene, endpoint: str, runs: int | None) -> tuple[str, Run]:
    threads = os.environ.get("PEER_THREADS", "4" if len(scene.lake.objects) < 150 else "96")  # DuckDB's best, as tried

    def run_peer(peer: str, patience: float = PATIENCE) -> Run:
        python = subprocess.check_output([HERE / "lab", "peer", peer], text=True).strip()  # installs it, once
        command = [python, HERE / "peers.py", peer]
        run = measure(peer, command, endpoint, json.dumps(scene.job), patience, PEER_THREADS=threads)
        if int(run.output) != scene.blanks:
            sys.exit(f"{peer} counted {int(run.output)} empty columns, not {scene.blanks}")
        return run

    first: dict[str, Run] = {}
    for peer in work.peers:
        try:  # one that has taken longer than another cannot be the fastest
            first[peer] = run_peer(peer, min((run.seconds for run in first.values()), default=PATIENCE))
        except TimeoutError as slower:
            print(slower, file=sys.stderr)
    best = min(first, key=lambda peer: first[peer].seconds)
    return PEER_NAMES[best], median(first[best], partial(run_peer, best), runs)


def run_ours(binary: str, work: Workload, scene: Scene, endpoint: str, *arguments: str) -> Run:
    command = [binary, *work.arguments, "--database", simlake.NAME, *arguments]
    run = measure("gluedrift", command, endpoint, **({"GLUEDRIFT_CONFIG_TOML": work.config} if work.config else {}))
    if not work.is_exact(run.output, scene):
        with tempfile.NamedTemporaryFile("w", prefix="bench-", delete=False) as kept:
            kept.write(run.output)
        sys.exit(f"gluedrift did not find exactly the planted faults. Its output is in {kept.name}")
    return run


def bench(name: str, options: argparse.Namespace) -> tuple[list[Result], Goals]:
    work, results, goals = WORKLOADS[name], [], {}
    scene = work.build(Random(options.seed), options.scale)
    size = sum(map(len, scene.lake.objects.values())) / 2**20
    print(f"{name}: {len(scene.lake.objects)} objects, {size:.0f} MiB", file=sys.stderr)
    lake = work.build.__doc__ + ("" if options.scale == 1 else f", scaled by {options.scale:g}")
    with simlake.serving(simlake.Service(scene.lake, LATENCY, options.faults)) as endpoint:
        has_peers = work.peers and not options.no_peers and not options.faults
        peer = fastest_peer(work, scene, endpoint, options.runs) if has_peers else None
        if not options.binary:
            return [], {}
        ours = partial(run_ours, options.binary, work, scene, endpoint)
        if not options.rerun:
            results.append(Result(name, lake, median(ours(), ours, options.runs), work.speedup, peer))
        if options.rerun or work.rerun and options.workload == "all":
            with tempfile.TemporaryDirectory() as state:
                first, second = ours("--state", state), ours("--state", state)
            results.append(Result(f"{name} --rerun", "The first run with state", first, work.speedup, peer))
            results.append(Result(f"{name} --rerun", "The second, with nothing changed", second))
            goals[f"{second.requests.get('GET', 0)} GETs on rerun (none)"] = not second.requests.get("GET")
    mib, most = max(result.ours.mib for result in results), MEMORY_MIB if options.scale <= 1 else SCALED_UP_MEMORY_MIB
    goals[f"{mib:.0f} MiB (at most {most})"] = mib <= most
    if peer:
        ratio = peer[1].seconds / results[0].ours.seconds
        goals[f"{ratio:.2f}x {peer[0]} (goal {work.speedup}x)"] = ratio >= work.speedup
    if not options.faults:
        goals |= work.request_goals(results[0].ours.requests, scene.lake)
    figures = ", ".join(figure if is_met else f"MISSED {figure}" for figure, is_met in goals.items())
    print(f"{name}: {figures}\n", file=sys.stderr)
    return results, goals


def print_tables(results: list[Result]) -> None:
    beside, alone = [], []
    for result in results:
        ours = result.ours
        row = f"| `{result.name}` | {result.lake} | {ours.seconds:.2f} s | {ours.mib:.0f} MiB |"
        if result.peer:
            name, run = result.peer
            peer = f"{name}, {run.seconds:.2f} s, {run.mib:,.0f} MiB"
            beside.append(f"{row} {peer} | {run.seconds / ours.seconds:.1f}x | {result.goal:g}x |")
        else:
            alone.append(f"{row} {ours.requests.get('LIST', 0):,} | {ours.requests.get('GET', 0):,} |")
    if beside:
        print("| Workload | Lake | gluedrift | Memory | Fastest peer | Ratio | Goal |")
        print("|---|---|--:|--:|--:|--:|--:|", *beside, "", sep="\n")
    if alone:
        print("| Workload | Lake | Time | Memory | LISTs | GETs |")
        print("|---|---|--:|--:|--:|--:|", *alone, "", sep="\n")


def main() -> None:
    listed = "\n".join(f"  {name:13} {work.build.__doc__}" for name, work in WORKLOADS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"workloads:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workload")
    parser.add_argument("binary", nargs="?")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the partitions, tables, columns or bytes")
    parser.add_argument("--faults", type=float, default=0, help="share of replies throttled, cut short or stalled")
    parser.add_argument("--rerun", action="store_true", help="keep state, and audit a second time")
    parser.add_argument("--runs", type=int, help="to take the median of; by default 5 under 2 s, 3 under 8 s, or 1")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    names = list(WORKLOADS) if options.workload == "all" else options.workload.split(",")
    if unknown := set(names) - WORKLOADS.keys():
        parser.error(f"no workload is called {', '.join(unknown)}. There are: {', '.join(WORKLOADS)}")
    outcomes = [bench(name, options) for name in names]
    print_tables([result for results, _ in outcomes for result in results])
    sys.exit(not all(is_met for _, goals in outcomes for is_met in goals.values()))


if __name__ == "__main__":
    main()
