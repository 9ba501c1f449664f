"""Generated columns, and their bytes in each format that the benchmark times.

A type is a scalar's name, a dict for a struct, or a list of one for an array.
"""

import csv
import gzip
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import fastavro
import kit
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
from cases_aws_logs import ALB, ALB_COLUMNS, alb_line

Types = dict[str, str | dict | list]
Columns = dict[str, list]

VALUES = {
    "bigint": lambda r: r.randrange(10 ** r.randint(1, 12)),
    "double": lambda r: r.randrange(10**7) / 100 + 0.005,
    "string": lambda r: "w" + "".join(r.choices("abcdefghijklmnop qrstuvwxyz", k=r.randint(3, 30))),
    "boolean": lambda r: r.random() < 0.5,
    "date": lambda r: f"2026-{r.randint(1, 12):02}-{r.randint(1, 28):02}",
    "timestamp": lambda r: (
        f"2026-05-{r.randint(1, 28):02} {r.randrange(24):02}:{r.randrange(60):02}:{r.randrange(60):02}"
    ),
}
ARROW = {"bigint": pa.int64(), "double": pa.float64(), "string": pa.string(), "boolean": pa.bool_()}
ARROW |= {"date": pa.date32(), "timestamp": pa.timestamp("ms")}
AVRO = {"bigint": "long", "date": {"type": "int", "logicalType": "date"}}
AVRO |= {"timestamp": {"type": "long", "logicalType": "timestamp-millis"}}


def hive(kind: str | dict | list) -> str:
    if isinstance(kind, dict):
        return f"struct<{','.join(f'{name}:{hive(inner)}' for name, inner in kind.items())}>"
    return f"array<{hive(kind[0])}>" if isinstance(kind, list) else kind


def flat_types(r: Random, count: int, scalars: tuple[str, ...] = tuple(VALUES)) -> Types:
    """The last is a bigint."""
    kinds = r.sample(scalars * count, count - 1) + ["bigint"]
    return {f"{kind}_{n}": kind for n, kind in enumerate(kinds)}


def nested_types(r: Random, depth: int) -> Types:
    """Each level has scalars, an array of structs, and the next level."""
    inner = {"items": [flat_types(r, 2)], "inner": nested_types(r, depth - 1)} if depth > 1 else {}
    return flat_types(r, 3) | inner


def generate(r: Random, types: Types, rows: int) -> Columns:
    """One scalar in fifty is NULL."""
    pools = {kind: [make(r) for _ in range(5000)] + [None] * 100 for kind, make in VALUES.items()}

    def column(kind: str | dict | list, count: int) -> list:
        if isinstance(kind, dict):
            return records({name: column(inner, count) for name, inner in kind.items()})
        if isinstance(kind, list):
            return [column(kind[0], r.randint(1, 3)) for _ in range(count)]
        return r.choices(pools[kind], k=count)

    return {name: column(kind, rows) for name, kind in types.items()}


def alb_requests(r: Random, rows: int) -> tuple[Types, Columns]:
    """The fields of a load balancer's log, under AWS's own DDL."""

    def request() -> list:
        at = VALUES["timestamp"](r).replace(" ", "T") + f".{r.randrange(10**6):06}Z"
        client, target = (".".join(str(r.randrange(256)) for _ in range(4)) for _ in range(2))
        url = f"https://shop.example.com:443/{r.getrandbits(r.randint(8, 200)):x}?id={r.randrange(10**6)}"
        return [
            "https", at, "app/shop/50dc6c495c0c9188", client, r.randrange(1024, 65536), target, 8080,
            *(f"{r.random():.3f}" for _ in range(3)), *[r.choice([200, 302, 404])] * 2, r.randrange(999),
            r.randrange(10**6), r.choice(["GET", "POST"]), url, "HTTP/2.0",
            f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{r.randrange(140)}.0",
            "ECDHE-RSA-AES128-GCM-SHA256", "TLSv1.2",
            "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/shop/73e2d6bc24d8a067",
            f"Root=1-{r.getrandbits(128):x}", "shop.example.com", "session-reused", r.randrange(9), at, "forward",
            ' "-"', f' "-" "{target}:8080" "200" "-" "-"',
        ]  # fmt: skip

    types = {column["Name"]: column["Type"] for column in kit.parse_columns(ALB_COLUMNS)}
    return types, dict(zip(types, map(list, zip(*(request() for _ in range(rows)), strict=True)), strict=True))


def blanked(data: Columns, path: str) -> Columns:
    """The same columns, with NULL at a dotted path in every row."""
    name, *inside = path.split(".")

    def without(value, names: list[str]):
        return value | {names[0]: without(value[names[0]], names[1:])} if names else None

    return data | {name: [without(value, inside) for value in data[name]]}


def records(data: Columns) -> list[dict]:
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


def text_rows(data: Columns, spell: Callable = lambda value: str(value).lower()) -> list[list[str]]:
    return [["" if value is None else spell(value) for value in row] for row in zip(*data.values(), strict=True)]


def arrow_table(types: Types, data: Columns) -> pa.Table:
    return pa.table({name: pa.array(data[name]).cast(ARROW[kind]) for name, kind in types.items()})


def to_parquet(types: Types, data: Columns) -> bytes:
    table, out = arrow_table(types, data), io.BytesIO()
    pa.parquet.write_table(table, out, row_group_size=table.num_rows // 4)
    return out.getvalue()


def to_orc(types: Types, data: Columns) -> bytes:
    out = io.BytesIO()
    pa.orc.write_table(arrow_table(types, data), out, compression="zlib")
    return out.getvalue()


def to_avro(types: Types, data: Columns) -> bytes:
    fields = [{"name": name, "type": ["null", AVRO.get(kind, kind)]} for name, kind in types.items()]
    schema, out = {"type": "record", "name": "r", "fields": fields}, io.BytesIO()
    fastavro.writer(out, schema, arrow_table(types, data).to_pylist(), codec="snappy", sync_interval=64_000)
    return out.getvalue()


def to_csv(types: Types, data: Columns) -> bytes:
    return "".join(",".join(row) + "\n" for row in text_rows(data)).encode()


def to_quoted_csv(types: Types, data: Columns) -> bytes:
    """With a header. Every field is quoted, and some text holds a comma or a quote."""
    out = io.StringIO()
    rows = text_rows(data, lambda value: str(value).lower().replace(" a", ", a").replace(" z", ' "z'))
    csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([list(types), *rows])
    return out.getvalue().encode()


def to_json(types: Types, data: Columns) -> bytes:
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records(data)).encode()


def to_alb_log(types: Types, data: Columns) -> bytes:
    return "".join(alb_line(row) + "\n" for row in text_rows(data, str)).encode()


@dataclass(frozen=True)
class Encoding:
    declared: kit.Format
    encode: Callable[[Types, Columns], bytes]


# By the suffix of the files.
ENCODINGS = {
    "parquet": Encoding(kit.PARQUET, to_parquet),
    "orc": Encoding(kit.ORC, to_orc),
    "avro": Encoding(kit.AVRO, to_avro),
    "csv": Encoding(kit.LAZY, to_csv),
    "quoted.csv": Encoding(kit.OPENCSV.having(kit.HEADER), to_quoted_csv),
    "json": Encoding(kit.OPENX, to_json),
    "json.gz": Encoding(kit.OPENX, lambda types, data: gzip.compress(to_json(types, data))),
    "log": Encoding(ALB, to_alb_log),
}
