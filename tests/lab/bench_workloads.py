"""The workloads. Each is a function from a seeded generator and a scale to a scene, under `@workload`."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import simlake
from bench_files import ENCODINGS, alb_requests, blanked, flat_types, generate, nested_types
from bench_lakehouse import BOUNDS, add_delta, add_iceberg
from bench_scene import Scene, is_exact_fix, is_exact_page, is_exact_report, is_exact_sync

Goals = dict[str, bool]  # each figure in words, and whether it meets its goal

SAMPLED = "audit", "--format", "json"
FULL = *SAMPLED, "--full"
FOOTER_PEERS, TEXT_PEERS = ("duckdb", "pyarrow"), ("duckdb", "polars")
# The default pace leaves Glue's allowance to Athena. Over many tables, it is all that a run would measure.
UNPACED = "glue = { burst = 10000, per_second = 10000 }"


@dataclass(frozen=True)
class Workload:
    build: Callable[[Random, float], Scene]
    peers: tuple[str, ...] = ()
    speedup: float = 1  # the goal, over the fastest peer
    arguments: tuple[str, ...] = FULL
    config: str = ""
    is_exact: Callable[[str, Scene], bool] = is_exact_report
    request_goals: Callable[[dict, simlake.Lake], Goals] = lambda requests, lake: {}
    rerun: bool = False  # whether `bench.py all` also times it with state


WORKLOADS: dict[str, Workload] = {}


def workload(**settings) -> Callable:
    """Registers a function under its name. Its docstring describes the lake at scale 1."""

    def register(build: Callable) -> Callable:
        WORKLOADS[build.__name__.replace("_", "-")] = Workload(build, **settings)
        return build

    return register


def one_read_a_file(requests: dict, lake: simlake.Lake) -> Goals:
    reads = (requests.get("GET", 0) + requests.get("HEAD", 0)) / len(lake.objects)
    lists = requests.get("LIST", 0) / (len(lake.objects) / 1000 + len(lake.tables))
    return {
        f"{reads:.2f} reads a file (at most 1.05)": reads <= 1.05,
        f"LISTs {lists:.1f}x the floor (at most 3)": lists <= 3,
    }


def few_requests_a_partition(requests: dict, lake: simlake.Lake) -> Goals:
    lists, gets = (requests.get(kind, 0) / sum(map(len, lake.partitions.values())) for kind in ("LIST", "GET"))
    return {
        f"{lists:.1f} LISTs a partition (at most 3)": lists <= 3,
        f"{gets:.1f} GETs a partition (at most 10)": gets <= 10,
    }


def flat(r: Random, suffix: str, columns: float, rows: int, scene: Scene | None = None, **layout) -> Scene:
    types = flat_types(r, round(columns))
    return (scene or Scene()).add_tables(r, suffix, types, generate(r, types, rows), **layout)


def drifting(r: Random, *, tables: float, partitions: float, share: float, columns: int) -> Scene:
    """Parquet tables in a share of whose partitions some bigint columns hold fractions."""
    scene, drifted = Scene(), [f"amount_{n}" for n in range(columns)]
    types = flat_types(r, 20 - columns) | dict.fromkeys(drifted, "bigint")
    stored = types, types | dict.fromkeys(drifted, "double")
    healthy, planted = (ENCODINGS["parquet"].encode(kinds, generate(r, kinds, 40)) for kinds in stored)
    for table in (f"t{n}" for n in range(max(1, round(tables)))):
        values = scene.declare(table, "parquet", types, max(4, round(partitions)))
        chosen = r.sample(values, max(1, round(len(values) * share)))
        scene.fill(table, values, "parquet", healthy)
        scene.fill(table, chosen, "parquet", planted)
        for column in drifted:
            scene.plant(table, column, chosen)
    return scene


@workload(peers=FOOTER_PEERS, speedup=5, request_goals=one_read_a_file)
def parquet(r: Random, scale: float) -> Scene:
    """4,000 files of 40 columns"""
    return flat(r, "parquet", 40, 4000, tables=20, partitions=100 * scale, files=2)


@workload(peers=("pyarrow",), request_goals=one_read_a_file)
def orc(r: Random, scale: float) -> Scene:
    """2,000 files of 40 columns"""
    return flat(r, "orc", 40, 4000, tables=10, partitions=100 * scale, files=2)


@workload(peers=("polars",))
def avro(r: Random, scale: float) -> Scene:
    """100 files of 40,000 records, with Snappy"""
    return flat(r, "avro", 16, 40_000, partitions=100 * scale)


@workload(peers=TEXT_PEERS, speedup=2.5)
def csv(r: Random, scale: float) -> Scene:
    """40 files of 120,000 rows"""
    return flat(r, "csv", 16, 120_000, partitions=40 * scale)


def quoted(r: Random, columns: float, rows: int, partitions: float) -> Scene:
    """OpenCSVSerde fails on an empty number, and wants times as numbers, so its users declare strings."""
    types = flat_types(r, round(columns))
    declared = dict.fromkeys(types, "string")
    return Scene().add_tables(r, "quoted.csv", declared, generate(r, types, rows), partitions=partitions)


@workload(peers=TEXT_PEERS)
def opencsv(r: Random, scale: float) -> Scene:
    """40 files of 100,000 rows, with every field quoted"""
    return quoted(r, 16, 100_000, 40 * scale)


@workload(peers=TEXT_PEERS, speedup=2)
def json(r: Random, scale: float) -> Scene:
    """40 files of 60,000 rows"""
    return flat(r, "json", 16, 60_000, partitions=40 * scale)


@workload(peers=TEXT_PEERS, speedup=2)
def json_gz(r: Random, scale: float) -> Scene:
    """2,000 gzipped files of 1,000 rows"""
    return flat(r, "json.gz", 16, 1000, partitions=2000 * scale)


@workload(peers=TEXT_PEERS)
def nested(r: Random, scale: float) -> Scene:
    """40 JSON files, nested 10 levels deep, with arrays"""
    types = nested_types(r, 10)
    deepest = "inner." * 9 + "bigint_2"
    return Scene().add_tables(r, "json", types, generate(r, types, 8000), partitions=40 * scale, blank=deepest)


@workload(peers=TEXT_PEERS)
def regex(r: Random, scale: float) -> Scene:
    """40 load balancer logs, under AWS's pattern of 29 groups"""
    return Scene().add_tables(r, "log", *alb_requests(r, 5000), partitions=40 * scale, blank="domain_name")


@workload(peers=FOOTER_PEERS)
def wide(r: Random, scale: float) -> Scene:
    """200 Parquet files of 2,000 columns"""
    return flat(r, "parquet", 2000 * scale, 200, partitions=200)


@workload(peers=TEXT_PEERS)
def wide_csv(r: Random, scale: float) -> Scene:
    """100 quoted files of 2,000 columns, with headers"""
    return quoted(r, 2000 * scale, 100, 100)


@workload(peers=TEXT_PEERS)
def wide_json(r: Random, scale: float) -> Scene:
    """100 files of 2,000 keys"""
    return flat(r, "json", 2000 * scale, 100, partitions=100)


@workload()
def wide_catalog(r: Random, scale: float) -> Scene:
    """1,000 Parquet partitions of 2,000 columns"""
    return flat(r, "parquet", 2000, 4, partitions=1000 * scale)


@workload(peers=("duckdb",))
def huge(r: Random, scale: float) -> Scene:
    """One CSV file of 5 GB"""
    scene, types = Scene(), flat_types(r, 16)
    late, blank = list(types)[-2:]
    last = blanked(generate(r, types, 40_000), blank)
    # One column has values only near the end, so that a reader which stops early finds too much.
    block, end = (ENCODINGS["csv"].encode(types, data) for data in (blanked(last, late), last))
    values = scene.declare("t0", "csv", types, 1)
    scene.fill("t0", values, "csv", simlake.Joined([block] * int(5e9 * scale / len(block)) + [end]))
    scene.plant("t0", blank, values)
    scene.blanks = 1
    return scene


@workload(peers=FOOTER_PEERS, config=UNPACED, request_goals=one_read_a_file)
def tables(r: Random, scale: float) -> Scene:
    """3,000 tables of 4 small Parquet files"""
    return flat(r, "parquet", 16, 40, tables=3000 * scale, partitions=4)


@workload(peers=FOOTER_PEERS, request_goals=one_read_a_file)
def drift(r: Random, scale: float) -> Scene:
    """10,000 Parquet partitions, each with 5 columns of a wrong type"""
    return drifting(r, tables=1, partitions=10_000 * scale, share=1, columns=5)


@workload(peers=FOOTER_PEERS)
def startup(r: Random, scale: float) -> Scene:
    """One table of 4 small Parquet files"""
    return flat(r, "parquet", 16, 40, partitions=4 * scale)


@workload(request_goals=one_read_a_file, rerun=True)
def catalog(r: Random, scale: float) -> Scene:
    """100,000 partitions of one Parquet file"""
    return flat(r, "parquet", 20, 40, tables=2, partitions=50_000 * scale)


@workload(arguments=SAMPLED, request_goals=few_requests_a_partition)
def logs(r: Random, scale: float) -> Scene:
    """Default sampling of 2,000,000 gzipped objects in 100 partitions"""
    return flat(r, "json.gz", 16, 200, partitions=100 * scale, files=20_000)


@workload(arguments=SAMPLED, request_goals=few_requests_a_partition)
def sampled(r: Random, scale: float) -> Scene:
    """Default sampling of 1,000 partitions of 40 files, in 5 formats"""
    scene = Scene()
    for suffix in "parquet", "orc", "avro", "csv", "json.gz":
        flat(r, suffix, 16, 20_000, scene, tables=2, partitions=100 * scale, files=40)
    return scene


def lakehouse(r: Random, add: Callable, files: float) -> Scene:
    scene = Scene()
    for table in "t0", "t1":
        add(r, scene, table, flat_types(r, 30, tuple(BOUNDS)), round(files))
    return scene


@workload(peers=("pyiceberg",), rerun=True)
def iceberg(r: Random, scale: float) -> Scene:
    """2 Iceberg tables, each of 10,000 files and 30 columns"""
    return lakehouse(r, add_iceberg, 10_000 * scale)


@workload(peers=("deltalake",), rerun=True)
def delta(r: Random, scale: float) -> Scene:
    """2 Delta tables, each of 10,000 files and 30 columns"""
    return lakehouse(r, add_delta, 10_000 * scale)


@workload(arguments=("audit", "--format", "html"), config=UNPACED, is_exact=is_exact_page)
def html(r: Random, scale: float) -> Scene:
    """The HTML report of 5,000 findings in 500 tables"""
    return drifting(r, tables=500 * scale, partitions=20, share=0.5, columns=10)


@workload(arguments=("fix", "--format", "json"), is_exact=is_exact_fix)
def fix(r: Random, scale: float) -> Scene:
    """Views for 10 tables of 1,000 partitions, a fifth of them drifted"""
    return drifting(r, tables=10, partitions=1000 * scale, share=0.2, columns=2)


@workload(arguments=("sync", "--format", "json", "--allow", "add-columns"), is_exact=is_exact_sync)
def sync(r: Random, scale: float) -> Scene:
    """A new column, and 200 new partitions, for each of 10 tables of 800"""
    scene, types = Scene(), flat_types(r, 20)
    *declared, added = types
    body = ENCODINGS["parquet"].encode(types, generate(r, types, 40))
    for table in (f"t{n}" for n in range(10)):
        values = scene.declare(table, "parquet", {name: types[name] for name in declared}, max(5, round(1000 * scale)))
        scene.fill(table, values, "parquet", body)
        scene.plant(table, added, values)
        scene.plant(table, None, values[len(values) * 4 // 5 :])
        del values[len(values) * 4 // 5 :]
    return scene
