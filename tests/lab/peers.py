"""The audit's core as a tuned script for each peer: types and null counts by column and partition.

Usage: peers.py PEER < JOB. The job is JSON: the files' `suffix`, the types of the `tables`, and a log's `regex`.
Prints how many (partition, column) pairs are all null. The peers are handed the table definitions, so they are
spared the Glue calls.
"""

import io
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]


def leaves(columns: dict) -> list[list[str]]:
    """The path of each value in the structs. An array counts as one."""
    inside = {name: leaves(kind) if isinstance(kind, dict) else [[]] for name, kind in columns.items()}
    return [[name, *path] for name, paths in inside.items() for path in paths]


def duckdb_type(kind: str | dict | list) -> str:
    if isinstance(kind, dict):
        return "STRUCT(" + ", ".join(f'"{name}" {duckdb_type(inner)}' for name, inner in kind.items()) + ")"
    return duckdb_type(kind[0]) + "[]" if isinstance(kind, list) else kind


def duckdb_peer(suffix: str, tables: dict[str, dict], regex: str | None) -> int:
    import duckdb

    threads = int(os.environ["PEER_THREADS"])
    settings = {"autoinstall_known_extensions": False, "allow_unsigned_extensions": True, "threads": threads}
    db = duckdb.connect(config=settings)
    db.execute(f"LOAD '{next(Path(sys.prefix, 'duckdb').rglob('httpfs.duckdb_extension'))}'")
    db.execute("SET enable_progress_bar = false")
    db.execute(
        "CREATE SECRET (TYPE s3, KEY_ID 'test', SECRET 'test', REGION 'us-east-1', URL_STYLE 'path', "
        f"USE_SSL false, ENDPOINT '{ENDPOINT.removeprefix('http://')}')"
    )
    if suffix == "parquet":
        return db.execute(
            "SELECT count(*) FROM (SELECT list(DISTINCT type) FROM parquet_metadata('s3://bench/**') "
            "GROUP BY parse_dirpath(file_name), path_in_schema HAVING sum(stats_null_count) = sum(num_values))"
        ).fetchone()[0]
    blank = 0
    for name, columns in tables.items():
        types = {"line": "string"} if regex else {column: duckdb_type(kind) for column, kind in columns.items()}
        options = f"'s3://bench/{name}/**', hive_partitioning=true, columns={types}"
        counted = ['"' + '"."'.join(path) + '"' for path in leaves(columns)]
        if regex:
            lines = f"read_csv({options}, auto_detect=false, quote='', delim='\x01')"
            source = f"(SELECT dt, regexp_extract(line, '^(?:{regex})$', {list(columns)}) AS groups FROM {lines})"
            counted = [f"TRY_CAST(nullif(groups.\"{column}\", '') AS {kind})" for column, kind in columns.items()]
        elif suffix == "csv":
            source = f"read_csv({options}, auto_detect=false, quote='')"
        elif suffix == "quoted.csv":
            source = f"read_csv({options}, auto_detect=false, header=true, quote='\"', escape='\"')"
        else:
            source = f"read_ndjson({options})"
        counts = ", ".join(f"count({value})" for value in counted)
        blank += sum(row.count(0) for row in db.execute(f"SELECT {counts} FROM {source} GROUP BY dt").fetchall())
    return blank


def polars_peer(suffix: str, tables: dict[str, dict], regex: str | None) -> int:
    import polars as pl

    if suffix == "avro":  # it has no scan for Avro

        def values(store, path: str) -> dict:
            return pl.read_avro(io.BytesIO(store.open_input_file(path).read())).count().row(0, named=True)

        return blanks_by_file(values, threads=8)
    scalars = {"bigint": pl.Int64, "int": pl.Int32, "double": pl.Float64, "string": pl.String, "boolean": pl.Boolean}
    scalars |= {"date": pl.Date, "timestamp": pl.Datetime}

    def typed(kind: str | dict | list):
        if isinstance(kind, dict):
            return pl.Struct({name: typed(inner) for name, inner in kind.items()})
        return pl.List(typed(kind[0])) if isinstance(kind, list) else scalars[kind]

    def leaf(path: list[str]) -> pl.Expr:
        return leaf(path[:-1]).struct.field(path[-1]) if path[1:] else pl.col(path[0])

    options = {"aws_endpoint_url": ENDPOINT, "aws_allow_http": "true", "aws_region": "us-east-1"}
    blank = 0
    for name, columns in tables.items():
        schema = {"line": pl.String} if regex else {column: typed(kind) for column, kind in columns.items()}
        arguments = {"source": f"s3://bench/{name}/*/*", "schema": schema, "include_file_paths": "path"}
        arguments |= {"storage_options": options, "credential_provider": None}
        counted = [leaf(path).alias(".".join(path)) for path in leaves(columns)]
        if regex:
            groups = pl.col("line").str.extract_groups(f"^(?:{regex})$").struct.rename_fields(list(columns))
            frame = pl.scan_csv(has_header=False, quote_char=None, separator="\x01", **arguments)
            frame = frame.with_columns(groups).unnest("line")
            counted = [
                pl.col(column).replace("", None).cast(typed(kind), strict=False) for column, kind in columns.items()
            ]
        elif suffix == "csv":
            frame = pl.scan_csv(has_header=False, quote_char=None, **arguments)
        elif suffix == "quoted.csv":
            frame = pl.scan_csv(null_values="", **arguments)
        else:
            frame = pl.scan_ndjson(**arguments)
        counts = frame.select("path", *counted).group_by("path").agg(pl.all().count()).collect(engine="streaming")
        blank += sum(row.count(0) for row in counts.drop("path").rows())
    return blank


def blanks_by_file(values: Callable[..., dict[str, int]], threads: int) -> int:
    """`values` takes PyArrow's store and a path, and counts each column's values."""
    import pyarrow.fs

    pyarrow.set_io_thread_count(64)
    store, total = pyarrow.fs.S3FileSystem(endpoint_override=ENDPOINT, region="us-east-1"), Counter()
    paths = [
        info.path for info in store.get_file_info(pyarrow.fs.FileSelector("bench", recursive=True)) if info.is_file
    ]
    with ThreadPoolExecutor(threads) as pool:
        for path, found in zip(paths, pool.map(lambda path: values(store, path), paths), strict=True):
            total.update({(os.path.dirname(path), column): count for column, count in found.items()})
    return sum(count == 0 for count in total.values())


def pyarrow_peer(suffix: str, tables: dict[str, dict], regex: str | None) -> int:
    import pyarrow.orc
    import pyarrow.parquet

    def parquet_values(store, path: str) -> dict:
        footer, found = pyarrow.parquet.read_metadata(store.open_input_file(path)), Counter()
        for group in map(footer.row_group, range(footer.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                found[chunk.path_in_schema] += chunk.num_values - chunk.statistics.null_count
        return found

    def orc_values(store, path: str) -> dict:
        """PyArrow does not show ORC's statistics, so this reads the columns."""
        table = pyarrow.orc.read_table(pyarrow.BufferReader(store.open_input_file(path).read()))
        return {name: len(column) - column.null_count for name, column in zip(table.column_names, table, strict=True)}

    return blanks_by_file(orc_values, threads=16) if suffix == "orc" else blanks_by_file(parquet_values, threads=64)


def pyiceberg_peer(suffix: str, tables: dict[str, dict], regex: str | None) -> int:
    from pyiceberg.table import StaticTable

    total = Counter()
    for name in tables:
        table = StaticTable.from_metadata(f"s3://bench/{name}/metadata/v1.metadata.json", {"s3.endpoint": ENDPOINT})
        for task in table.scan().plan_files():
            file, value = task.file, task.file.partition[0]
            for column, nulls in file.null_value_counts.items():
                total[name, value, column] += file.record_count - nulls
    return sum(count == 0 for count in total.values())


def deltalake_peer(suffix: str, tables: dict[str, dict], regex: str | None) -> int:
    import polars as pl
    from deltalake import DeltaTable

    def blanks(name: str) -> int:
        table = DeltaTable(f"s3://bench/{name}", storage_options={"aws_endpoint_url": ENDPOINT, "allow_http": "true"})
        values = (
            (pl.col("num_records") - pl.col(f"null_count.{column}")).sum().alias(column) for column in tables[name]
        )
        counts = pl.DataFrame(table.get_add_actions(flatten=True)).group_by("partition.dt").agg(values)
        return sum(row.count(0) for row in counts.rows())

    with ThreadPoolExecutor() as pool:
        return sum(pool.map(blanks, tables))


if __name__ == "__main__":
    peers = duckdb_peer, polars_peer, pyarrow_peer, pyiceberg_peer, deltalake_peer
    peer = next(peer for peer in peers if peer.__name__ == f"{sys.argv[1]}_peer")
    print(peer(**json.load(sys.stdin)))
