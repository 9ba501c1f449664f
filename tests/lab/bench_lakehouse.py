"""Iceberg and Delta tables for the benchmark, with the statistics that Spark writes. Their data files are stubs."""

import io
import json
import struct
import uuid
from collections.abc import Iterator
from functools import partial
from random import Random

import fastavro
import kit
import pyarrow as pa
import pyarrow.parquet
import simlake
from bench_files import Types
from bench_scene import Scene

ROWS, STUB, FILES_A_PARTITION, COMMITS, WRITTEN = 100_000, b"data", 10, 10, 1_780_000_000_000
ICEBERG_TYPES = {"bigint": "long"}
DELTA_TYPES = {"bigint": "long", "int": "integer"}
BOUNDS = {
    "bigint": lambda r: (n := r.getrandbits(40), struct.pack("<q", n)),
    "int": lambda r: (n := r.getrandbits(20), struct.pack("<i", n)),
    "double": lambda r: (n := r.random(), struct.pack("<d", n)),
    "string": lambda r: (text := f"{r.getrandbits(64):x}", text.encode()),
}

File = tuple[str, str, list[int], int]  # its path below the table, its partition, each column's NULLs, and its size


def register(lake: simlake.Lake, table: str, columns: str, **parameters: str) -> None:
    storage = {"Columns": kit.parse_columns(columns), "Location": f"s3://{simlake.NAME}/{table}"}
    record = {"Name": table, "DatabaseName": simlake.NAME, "Parameters": parameters, "StorageDescriptor": storage}
    lake.tables[table] = record


def avro(schema: dict, records: list[dict], metadata: dict[str, str]) -> bytes:
    fastavro.writer(out := io.BytesIO(), schema, records, codec="deflate", metadata=metadata, sync_interval=64_000)
    return out.getvalue()


def record(name: str, *fields: tuple[str, int, object]) -> dict:
    return {"type": "record", "name": name, "fields": [{"name": n, "field-id": i, "type": t} for n, i, t in fields]}


def by_id(name: str, field_id: int, key_id: int, value: str) -> tuple[str, int, object]:
    entry = record(f"k{key_id}_v{key_id + 1}", ("key", key_id, "int"), ("value", key_id + 1, value))
    return name, field_id, ["null", {"type": "array", "logicalType": "map", "items": entry}]


DATA_FILE = record(
    "r2", ("content", 134, "int"), ("file_path", 100, "string"), ("file_format", 101, "string"),
    ("partition", 102, record("r102", ("dt", 1000, ["null", "string"]))),
    ("record_count", 103, "long"), ("file_size_in_bytes", 104, "long"),
    by_id("column_sizes", 108, 117, "long"), by_id("value_counts", 109, 119, "long"),
    by_id("null_value_counts", 110, 121, "long"), by_id("lower_bounds", 125, 126, "bytes"),
    by_id("upper_bounds", 128, 129, "bytes"),
)  # fmt: skip
ENTRY = record(
    "manifest_entry", ("status", 0, "int"), ("snapshot_id", 1, ["null", "long"]),
    ("sequence_number", 3, ["null", "long"]), ("file_sequence_number", 4, ["null", "long"]),
    ("data_file", 2, DATA_FILE),
)  # fmt: skip
LISTED = record(
    "manifest_file", ("manifest_path", 500, "string"), ("manifest_length", 501, "long"),
    ("partition_spec_id", 502, "int"), ("content", 517, "int"), ("sequence_number", 515, "long"),
    ("min_sequence_number", 516, "long"), ("added_snapshot_id", 503, "long"), ("added_files_count", 504, "int"),
    ("existing_files_count", 505, "int"), ("deleted_files_count", 506, "int"), ("added_rows_count", 512, "long"),
    ("existing_rows_count", 513, "long"), ("deleted_rows_count", 514, "long"),
)  # fmt: skip


class IcebergTable:
    def __init__(self, r: Random, lake: simlake.Lake, name: str, types: Types) -> None:
        self.r, self.lake, self.name, self.types = r, lake, name, types
        self.root, self.kinds = f"s3://{simlake.NAME}/{name}", types | {"dt": "string"}
        self.fields = [
            {"id": at, "name": column, "required": False, "type": ICEBERG_TYPES.get(kind, kind)}
            for at, (column, kind) in enumerate(self.kinds.items(), 1)
        ]
        self.schema = {"type": "struct", "schema-id": 0, "fields": self.fields}
        self.spec = [{"source-id": len(self.fields), "field-id": 1000, "name": "dt", "transform": "identity"}]
        self.manifests: list[dict] = []
        self.version = 0

    def entry(self, path: str, value: str, nulls: list[int], size: int) -> dict:
        r, types = self.r, self.types
        bounds = [sorted(BOUNDS[kind](r) for _ in range(2)) for kind in types.values()]
        maps = {
            "column_sizes": [r.getrandbits(20) for _ in types], "value_counts": [ROWS] * len(types),
            "null_value_counts": nulls, "lower_bounds": [least for (_, least), _ in bounds],
            "upper_bounds": [most for _, (_, most) in bounds],
        }  # fmt: skip
        file = {name: [{"key": at, "value": own} for at, own in enumerate(held, 1)] for name, held in maps.items()}
        file |= {"content": 0, "file_path": f"{self.root}/{path}", "file_format": "PARQUET", "partition": {"dt": value}}
        return {"status": 1, "data_file": file | {"record_count": ROWS, "file_size_in_bytes": size}}

    def commit(self, files: list[File]) -> None:
        number = len(self.manifests) + 1
        header = {"schema": json.dumps(self.schema), "partition-spec": json.dumps(self.spec), "format-version": "2"}
        manifest = avro(ENTRY, [self.entry(*file) for file in files], header)
        self.lake.objects[f"{self.name}/metadata/m{number}.avro"] = manifest
        own = {"manifest_path": f"{self.root}/metadata/m{number}.avro", "manifest_length": len(manifest)}
        own |= dict.fromkeys(("sequence_number", "min_sequence_number", "added_snapshot_id"), number)
        own |= {"added_files_count": len(files), "added_rows_count": len(files) * ROWS}
        self.manifests.append({field["name"]: 0 for field in LISTED["fields"]} | own)

    def publish(self, millis: int) -> None:
        """Points the catalog at all the commits so far."""
        last, root = len(self.manifests), self.root
        self.version += 1
        snapshot = {"snapshot-id": last, "sequence-number": last, "timestamp-ms": millis, "schema-id": 0}
        snapshot |= {"manifest-list": f"{root}/metadata/snap-{last}.avro", "summary": {"operation": "append"}}
        metadata = {
            "format-version": 2, "table-uuid": str(uuid.UUID(int=1)), "location": root, "last-sequence-number": last,
            "last-updated-ms": millis, "last-column-id": len(self.fields), "current-schema-id": 0,
            "schemas": [self.schema], "default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": self.spec}],
            "last-partition-id": 1000, "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
            "current-snapshot-id": last, "snapshots": [snapshot],
        }  # fmt: skip
        listed = avro(LISTED, self.manifests, {"format-version": "2"})
        self.lake.objects[f"{self.name}/metadata/snap-{last}.avro"] = listed
        self.lake.objects[f"{self.name}/metadata/v{self.version}.metadata.json"] = json.dumps(metadata).encode()
        columns = ";".join(f"{name} {kind}" for name, kind in self.kinds.items())
        pointer = f"{root}/metadata/v{self.version}.metadata.json"
        register(self.lake, self.name, columns, table_type="ICEBERG", metadata_location=pointer)


TEXT_MAP, TEXT, LONG = pa.map_(pa.string(), pa.string()), pa.string(), pa.int64()
CHECKPOINT = pa.schema({
    "protocol": pa.struct({"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()}),
    "metaData": pa.struct({
        "id": TEXT, "format": pa.struct({"provider": TEXT, "options": TEXT_MAP}), "schemaString": TEXT,
        "partitionColumns": pa.list_(TEXT), "configuration": TEXT_MAP,
    }),
    "add": pa.struct({
        "path": TEXT, "partitionValues": TEXT_MAP, "size": LONG, "modificationTime": LONG, "dataChange": pa.bool_(),
        "stats": TEXT,
    }),
})  # fmt: skip


class DeltaTable:
    def __init__(self, r: Random, lake: simlake.Lake, name: str, types: Types) -> None:
        self.r, self.lake, self.log, self.types = r, lake, f"{name}/_delta_log", types
        fields = [
            {"name": column, "type": DELTA_TYPES.get(kind, kind), "nullable": True, "metadata": {}}
            for column, kind in (types | {"dt": "string"}).items()
        ]
        metadata = {"id": str(uuid.UUID(int=1)), "format": {"provider": "parquet", "options": {}}, "configuration": {}}
        metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields}), "partitionColumns": ["dt"]}
        self.versions: list[list[dict]] = []
        self.write([{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}])
        register(lake, name, "col array<string>", table_type="DELTA")

    def write(self, actions: list[dict]) -> None:
        self.lake.objects[f"{self.log}/{len(self.versions):020}.json"] = "\n".join(map(json.dumps, actions)).encode()
        self.versions.append(actions)

    def add(self, path: str, value: str, nulls: list[int], size: int) -> dict:
        bounds = {name: sorted(BOUNDS[kind](self.r)[0] for _ in range(2)) for name, kind in self.types.items()}
        least, most = ({name: own[end] for name, own in bounds.items()} for end in (0, 1))
        counts = dict(zip(self.types, nulls, strict=True))
        stats = json.dumps({"numRecords": ROWS, "minValues": least, "maxValues": most, "nullCount": counts})
        file = {"path": path, "partitionValues": {"dt": value}, "size": size, "modificationTime": WRITTEN}
        return {"add": file | {"dataChange": True, "stats": stats}}

    def commit(self, files: list[File]) -> None:
        self.write([self.add(*file) for file in files])

    def publish(self, millis: int) -> None:
        """Every tenth version has a checkpoint, from the seventh on. Only the last is written."""
        last = (len(self.versions) - 8) // 10 * 10 + 7
        if last > 0 and (key := f"{self.log}/{last:020}.checkpoint.parquet") not in self.lake.objects:
            actions = [action for actions in self.versions[: last + 1] for action in actions]
            pyarrow.parquet.write_table(pa.Table.from_pylist(actions, CHECKPOINT), out := io.BytesIO())
            self.lake.objects[key] = out.getvalue()
            pointer = {"version": last, "size": len(actions)}
            self.lake.objects[f"{self.log}/_last_checkpoint"] = json.dumps(pointer).encode()


def plant(r: Random, scene: Scene, table: str, types: Types, count: int) -> list[File]:
    """In two partitions, the last column is NULL throughout."""
    values = [f"p{n:07}" for n in range(max(4, count // FILES_A_PARTITION))]
    chosen, files = r.sample(values, 2), []
    for value in values * FILES_A_PARTITION:
        nulls = [r.randrange(ROWS // 50) for _ in types]
        nulls[-1] = ROWS if value in chosen else nulls[-1]
        files.append((f"dt={value}/{uuid.UUID(int=r.getrandbits(128))}.parquet", value, nulls, len(STUB)))
    scene.lake.objects |= {f"{table}/{path}": STUB for path, *_ in files}
    scene.plant(table, list(types)[-1], chosen)
    scene.blanks += len(chosen)
    scene.job["tables"][table] = types
    return sorted(files)


def commits(files: list[File]) -> Iterator[list[File]]:
    size = -(-len(files) // COMMITS)
    return (files[at : at + size] for at in range(0, len(files), size))


def add_table(
    form: type[IcebergTable | DeltaTable], r: Random, scene: Scene, name: str, types: Types, count: int
) -> None:
    table = form(r, scene.lake, name, types)
    for files in commits(plant(r, scene, name, types, count)):
        table.commit(files)
    table.publish(WRITTEN)
    scene.job |= {"suffix": "iceberg" if form is IcebergTable else "delta", "regex": None}


add_iceberg, add_delta = partial(add_table, IcebergTable), partial(add_table, DeltaTable)
