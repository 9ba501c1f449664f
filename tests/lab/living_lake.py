"""A simulated lake that grows by the day, and takes the state and the reports too.

At 3,000 tables it gains 100,000 objects a day. By number and by bytes, 60% are Parquet, 25% gzipped JSON and 15% CSV.
One table in 20 is Iceberg or Delta. One in 500 is a Firehose stream, and those write 17% of the objects.
"""

import gzip
import json
import time
import uuid
from dataclasses import dataclass
from random import Random
from urllib.parse import parse_qsl, unquote

import kit
import simlake
from bench_files import ENCODINGS, VALUES, Columns, Types, flat_types, to_json
from bench_lakehouse import BOUNDS, DeltaTable, IcebergTable
from bench_timing import LATENCY

DAY, FIRST_DAY = 86_400, 20_454  # 2026-01-01
OBJECTS_A_TABLE, OBJECT_BYTES = 100_000 / 3000, 500 * 2**30 / 100_000
# Each kind's share of the tables, and of the objects.
KINDS = {
    "parquet": (0.55, 0.55), "iceberg": (0.025, 0.025), "delta": (0.025, 0.025),
    "json.gz": (0.248, 0.0772), "firehose": (0.002, 0.1728), "csv": (0.15, 0.15),
}  # fmt: skip
COLUMNS, SMALL_BODIES, PIECES, PIECE_ROWS = 16, 1500, 48, 3000
# Columns repeat so few values that the JSON compresses as logs do.
DISTINCT_VALUES = 12
ZEROS = memoryview(bytes(256 << 20))
OWN = "gluedrift/"


@dataclass
class Table:
    name: str
    kind: str
    objects_a_day: int
    object_bytes: float
    log: IcebergTable | DeltaTable | None = None

    @property
    def suffix(self) -> str:
        return {"firehose": "json.gz", "iceberg": "parquet", "delta": "parquet"}.get(self.kind, self.kind)


def draw(r: Random, types: Types, rows: int) -> Columns:
    pools = {name: [VALUES[kind](r) for _ in range(DISTINCT_VALUES)] for name, kind in types.items()}
    return {name: [pool[0]] + r.choices([*pool, None], k=rows - 1) for name, pool in pools.items()}


def skewed(r: Random, count: int, total: float) -> list[float]:
    weights = [r.lognormvariate(0, 1) for _ in range(count)]
    return [weight * total / sum(weights) for weight in weights]


class Bodies:
    """A small body is one of a pool. A large one is a draw of pieces, or a pooled Parquet file with a gap in it."""

    def __init__(self, r: Random, types: Types) -> None:
        self.r, self.small, self.pieces = r, {}, {}
        for suffix in ("parquet", "json.gz", "csv"):
            encode = ENCODINGS[suffix].encode
            self.small[suffix] = [encode(types, draw(r, types, r.randint(60, 200))) for _ in range(SMALL_BODIES)]
            self.pieces[suffix] = [encode(types, draw(r, types, PIECE_ROWS)) for _ in range(PIECES)]
        self.drift = gzip.compress(to_json(types, draw(r, types, 1) | {list(types)[-1]: [1.5]}))

    def of(self, suffix: str, size: float | None) -> bytes | simlake.Joined:
        small = self.r.choice(self.small[suffix])
        if size is None:
            return small
        if suffix == "parquet":
            footer = len(small) - 8 - int.from_bytes(small[-8:-4], "little")
            return simlake.Joined([memoryview(small)[:footer], ZEROS[: round(size)], memoryview(small)[footer:]])
        pieces = self.pieces[suffix]
        return simlake.Joined([*self.r.choices(pieces, k=round(size / len(pieces[0]))), small])


class LivingLake(simlake.Service):
    """GET /lab/grow?days=N adds days of small objects, and /lab/grow?days=1&real=1 one of real sizes."""

    def __init__(self, tables: int) -> None:
        super().__init__(simlake.Lake(), LATENCY, 0)
        self.r, self.days, self.times, self.tables, self.own = Random(1), 0, {}, [], {}
        self.types = flat_types(self.r, COLUMNS)
        self.log_types = flat_types(self.r, COLUMNS, tuple(BOUNDS))
        self.bodies = Bodies(self.r, self.types)
        counts = {kind: max(1, round(tables * share)) for kind, (share, _) in KINDS.items()}
        counts["parquet"] += tables - sum(counts.values())
        for kind, count in counts.items():
            objects = tables * OBJECTS_A_TABLE * KINDS[kind][1]
            daily = [objects / count] * count if kind == "firehose" else skewed(self.r, count, objects)
            daily = [max(1, round(each)) for each in daily]
            volumes = [each * self.r.lognormvariate(0, 0.7) for each in daily]
            for each, volume in zip(daily, volumes, strict=True):
                self.declare(kind, each, volume / sum(volumes) * objects * OBJECT_BYTES / each)

    def declare(self, kind: str, objects_a_day: int, object_bytes: float) -> None:
        table = Table(f"t{self.r.getrandbits(32):08x}", kind, objects_a_day, object_bytes)
        self.tables.append(table)
        if form := {"iceberg": IcebergTable, "delta": DeltaTable}.get(kind):
            table.log = form(self.r, self.lake, table.name, self.log_types)
            return
        location, columns = f"s3://{simlake.NAME}/{table.name}/", ";".join(map(" ".join, self.types.items()))
        projection = {"projection.enabled": "true", "storage.location.template": location + "${dt}/"}
        settings = {"type": "date", "format": "yyyy/MM/dd/HH", "range": "2026/01/01/00,NOW", "interval": "1"}
        projection |= {f"projection.dt.{key}": value for key, value in (settings | {"interval.unit": "HOURS"}).items()}
        self.lake.partitions[table.name] = []
        self.lake.tables[table.name] = {
            "Name": table.name, "DatabaseName": simlake.NAME, "PartitionKeys": kit.parse_columns("dt string"),
            "StorageDescriptor": kit.descriptor(ENCODINGS[table.suffix].declared, columns, location),
            "Parameters": projection if kind == "firehose" else {},
        }  # fmt: skip

    def add_day(self, table: Table, midnight: int, is_real: bool) -> list[str]:
        date, keys, files = time.strftime("%Y-%m-%d", time.gmtime(midnight)), [], []
        for number in range(table.objects_a_day):
            written = time.gmtime(midnight + (number + 0.5) * DAY / table.objects_a_day)
            name = f"{uuid.UUID(int=self.r.getrandbits(128))}.{table.suffix}"
            if table.kind == "firehose":
                path = time.strftime(f"%Y/%m/%d/%H/events-1-%Y-%m-%d-%H-%M-%S-{name}", written)
            else:
                path = f"dt={date}/part-{number:05}-{name}"
            size = table.object_bytes * self.r.uniform(0.5, 1.5) if is_real else None
            keys.append(key := f"{table.name}/{path}")
            self.lake.objects[key] = body = self.bodies.of(table.suffix, size)
            self.times[key] = time.strftime("%Y-%m-%dT%H:%M:%SZ", written)
            if table.log:
                files.append((path, date, [self.r.randrange(2000) for _ in self.log_types], len(body)))
        if table.log:
            table.log.commit(files)
        elif table.kind != "firehose":
            self.lake.partitions[table.name].append(date)
        return keys

    def grow(self, days: int, is_real: bool) -> dict:
        """On a real day, one line in the middle of one object of every tenth JSON table is wrong."""
        added = {"objects": 0, "bytes": 0, "drifted": []}
        for midnight in range((FIRST_DAY + self.days) * DAY, (FIRST_DAY + self.days + days) * DAY, DAY):
            for number, table in enumerate(self.tables):
                keys = self.add_day(table, midnight, is_real)
                if is_real and table.suffix == "json.gz" and (number % 10 == 0 or table.kind == "firehose"):
                    parts = self.lake.objects[self.r.choice(keys)].parts
                    parts.insert(len(parts) // 2, self.bodies.drift)
                    added["drifted"].append(table.name)
                added["objects"] += len(keys)
                added["bytes"] += sum(len(self.lake.objects[key]) for key in keys)
        self.days += days
        for table in (table for table in self.tables if table.log):
            table.log.publish((FIRST_DAY + self.days) * DAY * 1000)
        self.keys = sorted(self.lake.objects)
        return added | {"now": (FIRST_DAY + self.days) * DAY + 3600}

    def modified(self, key: str) -> str:
        return self.times.get(key) or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime((FIRST_DAY + self.days) * DAY))

    def answer(self, method: str, target: str, headers: dict, body: bytes, throttled: bool):
        path, _, query = target.partition("?")
        key, asked = unquote(path).removeprefix(f"/{simlake.NAME}/"), dict(parse_qsl(query))
        if path == "/lab/grow":
            return 200, "", json.dumps(self.grow(int(asked["days"]), "real" in asked)).encode()
        if path == "/lab/state":
            return 200, "", str(sum(len(own) for key, own in self.own.items() if "/state/" in key)).encode()
        if method != "PUT" or not key.startswith(OWN):
            return super().answer(method, target, headers, body, throttled)
        self.served.update({"PUT": 1, "state_bytes" if "/state/" in key else "report_bytes": len(body)})
        self.lake.objects[key] = self.own[key] = body
        return 200, f"ETag: {simlake.etag(key)}\r\n", b""
