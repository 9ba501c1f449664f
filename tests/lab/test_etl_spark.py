"""The emitted module and the load verdicts, under real Spark. Glue's closed runtime is played by `Frame`."""

import contextlib
import datetime as dt
import importlib
import sys
import types
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import cases
import kit
import pyarrow as pa
import pytest
import spark_kit
from kit import LAZY, OPENCSV, OPENX, PARQUET, Case, parquet
from test_etl import create_target, etl, gluedrift, problems

pytestmark = pytest.mark.spark

SPARK_NAMES = {bool: "boolean", int: "int", float: "double", str: "string", dict: "struct", list: "array"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_kit.session(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def name_of(value) -> str:
    return "long" if type(value) is int and abs(value) >= 2**31 else SPARK_NAMES.get(type(value), "decimal")


def kind_of(values: list) -> SimpleNamespace:
    """The schema of some values, with the attributes of awsglue.gluetypes."""
    values = [value for value in values if value is not None]
    names = list(dict.fromkeys(map(name_of, values)))
    name, parts = "choice" if len(names) > 1 else names[0] if names else "null", {}
    if name == "choice":
        parts["choices"] = {own: kind_of([v for v in values if name_of(v) == own]) for own in names}
    elif name == "array":
        parts["elementType"] = kind_of([item for value in values for item in value])
    elif name == "struct":
        keys = dict.fromkeys(key for value in values for key in value)
        parts["fields"] = [SimpleNamespace(name=k, dataType=kind_of([v.get(k) for v in values])) for k in keys]
    return SimpleNamespace(typeName=lambda: name, **parts)


class Frame:
    """A DynamicFrame of self-describing records, with the signatures of awsglue 5.1."""

    def __init__(self, spark, records: list[dict]):
        self.spark, self.records = spark, records

    def schema(self):
        return kind_of(self.records or [{}])

    def resolveChoice(self, specs=None, choice=""):
        assert (specs is None) == bool(choice) and choice in ("", "make_struct")
        actions = dict(specs or [])

        def walk(value, kind, path):
            if value is None:
                return None
            if kind.typeName() == "choice":
                if path in actions:
                    assert actions[path] == "cast:string"
                    return str(value).lower() if isinstance(value, bool) else str(value)
                inner = walk(value, kind.choices[name_of(value)], path)
                return {name_of(value): inner} if choice else inner
            if isinstance(value, list):
                return [walk(item, kind.elementType, path + "[]") for item in value]
            if isinstance(value, dict):
                kinds = {field.name: field.dataType for field in kind.fields}
                return {k: walk(v, kinds[k], f"{path}.{k}".lstrip(".")) for k, v in value.items()}
            return value

        return Frame(self.spark, [walk(record, self.schema(), "") for record in self.records])

    def toDF(self):
        T = importlib.import_module("pyspark.sql.types")

        def spark_type(kind):
            if kind.typeName() == "struct":
                return T.StructType([T.StructField(field.name, spark_type(field.dataType)) for field in kind.fields])
            if kind.typeName() == "array":
                return T.ArrayType(spark_type(kind.elementType))
            names = {"null": "void", "decimal": "decimal(5,2)"}
            return T._parse_datatype_string(names.get(kind.typeName(), kind.typeName()))

        return self.spark.createDataFrame(self.records, spark_type(self.schema()))


def module_for(form: kit.Format, columns: str, *args: str) -> types.ModuleType:
    database = kit.load("spark", [Case("t", form, columns, {"": []})])
    module = sys.modules["emitted"] = types.ModuleType("emitted")
    exec(gluedrift("etl", "-d", database, "-t", "t", "--emit", "pyspark", *args, status=0), module.__dict__)
    return module


def read(spark, module, *records: dict, **arguments):
    def from_catalog(database, table_name, transformation_ctx, push_down_predicate, catalog_id):
        assert (database, table_name, catalog_id) == (module.DATABASE, "t", None)
        passed = {"transformation_ctx": transformation_ctx, "push_down_predicate": push_down_predicate}
        assert {name: value for name, value in passed.items() if value} == arguments
        return Frame(spark, list(records))

    return module.read(SimpleNamespace(create_dynamic_frame=SimpleNamespace(from_catalog=from_catalog)), **arguments)


def rows(frame) -> list[dict]:
    return [row.asDict(recursive=True) for row in frame.collect()]


def losses(spark, module, *records: dict) -> dict:
    with pytest.raises(module.LossyCastError) as raised:
        read(spark, module, *records)
    assert all(path in str(raised.value) for path in raised.value.losses)
    return raised.value.losses


AMOUNTS = {"amount": 4}, {"amount": 3.50}


def test_a_choice_keeps_both_numbers(spark):
    for module in (module_for(OPENX, "amount double"), module_for(OPENX, "amount int", "--resolve=amount=cast:double")):
        frame = read(spark, module, *AMOUNTS, push_down_predicate="dt = '2'", transformation_ctx="source")
        assert (frame.dtypes, rows(frame)) == ([("amount", "double")], [{"amount": 4.0}, {"amount": 3.5}])
    assert losses(spark, module_for(OPENX, "amount int"), *AMOUNTS) == {"amount": 1}


def test_csv_gets_its_ten_declared_types_and_loads(spark):
    record = {"seen": "2026-01-05 08:00:01", "bin": "Z2x1ZQ==", "ok": True, "day": "2026-01-05"}
    record |= {"price": Decimal("321.75"), "ratio": 1.618034, "share": 2.5, "n": 7, "big": 2**63 - 1, "label": "a"}
    frame = read(spark, module_for(LAZY, cases.EVERY_TYPE), record)
    assert "; ".join(f"{name} {kind}" for name, kind in frame.dtypes) == cases.EVERY_TYPE
    spark.sql(f"CREATE TABLE typed ({cases.EVERY_TYPE.replace(';', ',')}) USING parquet")
    assert error_of(lambda: Frame(spark, [record]).toDF().select(frame.columns).write.insertInto("typed")) == REFUSED
    frame.write.insertInto("typed")
    meant = {"bin": b"glue", "day": dt.date(2026, 1, 5), "seen": dt.datetime(2026, 1, 5, 8, 0, 1)}
    assert rows(spark.table("typed")) == [record | meant]


def test_dropped_columns_come_back_as_typed_nulls(spark):
    columns = "id int; name string; user struct<zip:string,a-b:date>; items array<struct<qty:int,at:timestamp>>"
    module = module_for(OPENX, columns)
    frame = read(
        spark, module, {"ID": 3, "user": {"Zip": "1"}, "items": [{"qty": 1, "at": None}], "extra": 1}, {"ID": 4}
    )
    assert "; ".join(f"{name} {kind}" for name, kind in frame.dtypes) == columns
    assert rows(frame) == [
        {"id": 3, "name": None, "user": {"zip": "1", "a-b": None}, "items": [{"qty": 1, "at": None}]},
        {"id": 4, "name": None, "user": None, "items": None},
    ]
    assert read(spark, module).dtypes == frame.dtypes, "a job with nothing new to read"


def test_a_date_of_soon_raises(spark):
    days = [{"day": day} for day in ("2026-01-06", "soon", "", "\\N", None)]
    assert losses(spark, module_for(LAZY, "day date"), *days) == {"day": 1}
    accepted = read(spark, module_for(LAZY, "day date", "--accept-loss=day"), *days)
    assert [row["day"] for row in rows(accepted)] == [dt.date(2026, 1, 6), None, None, None, None]


@pytest.mark.parametrize("ansi", ["false", "true"])
def test_every_loss_is_counted_in_one_pass(spark, ansi):
    columns = "a int; b decimal(4,1); c double; d float; e date; f date; g array<struct<n:int>>; h map<int,int>; i int"
    good = {"a": "4.0", "b": "1.50", "c": 2**53, "d": 0.1, "e": "2026-01-05 00:00:00", "g": [{"n": 1}], "i": 1}
    bad = {"a": 2**40, "b": "1.55", "c": 2**53 + 1, "d": 1e300, "e": "2026-01-05 08:00:00", "f": "20458"}
    bad |= {"g": [{"n": "x"}, {"n": 1.5}], "h": {"k": 1, "2": "x"}, "i": {"x": 1}}
    module, frames = module_for(kit.HIVEJSON, columns), importlib.import_module("pyspark.sql").DataFrame
    collect, passes = frames.collect, []
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "collect", lambda frame: passes.append(frame) or collect(frame))
        lost = losses(spark, module, good, bad)
    spark.conf.unset("spark.sql.ansi.enabled")
    assert lost == dict.fromkeys([*"abcdefi", "h.*", "h.<key>"], 1) | {"g[].n": 2}
    assert len(passes) == 1


def test_a_wide_table_is_checked(spark):
    texts = {"int": "1", "decimal(9,2)": "1.5", "date": "2026-01-05", "timestamp": "2026-01-05 08:00:00"}
    kinds = {f"c{at}": kind for at, kind in enumerate([*texts] * 50)}
    module = module_for(OPENX, "; ".join(f"{name} {kind}" for name, kind in kinds.items()))
    assert losses(spark, module, {name: texts[kind] for name, kind in kinds.items()} | {"c199": "soon"}) == {"c199": 1}


def test_configured_actions_apply(spark):
    actions = ["a=make_cols", "b=make_struct", "c=project:double", "items[].qty=cast:double"]
    args = OPENX, "a int; b int; c int; items array<struct<qty:int>>", *(f"--resolve={action}" for action in actions)
    records = [{"a": n, "b": n, "c": n, "items": [{"qty": n}]} for n in (4, 3.5)]
    assert losses(spark, module_for(*args), *records) == {"c": 1}
    module = module_for(*args, "--accept-loss=c")
    assert rows(read(spark, module, *records)) == [
        {"a_int": 4, "a_double": None, "b": {"int": 4, "double": None}, "c": None, "items": [{"qty": 4.0}]},
        {"a_int": None, "a_double": 3.5, "b": {"int": None, "double": 3.5}, "c": 3.5, "items": [{"qty": 3.5}]},
    ]
    assert dict(read(spark, module, {"a": 1}).dtypes)["items"] == "array<struct<qty:double>>"


def test_values_are_read_as_their_serde_reads_them(spark):
    columns = "tags map<string,double>; raw varchar(99); xs array<bigint>; ts timestamp; it's`odd int"
    records = [
        {"tags": {"a'\\": 1, "B": 2}, "raw": {"k": 1}, "xs": [1, "2"], "time": 1767600001, "it's`odd": 1},
        {"tags": {"B": 2.5}, "raw": "text", "xs": 3, "time": 1767600001000},
    ]
    at = dt.datetime(2026, 1, 5, 8, 0, 1)
    assert rows(read(spark, module_for(OPENX.having({"mapping.ts": "time"}), columns), *records)) == [
        {"tags": {"a'\\": 1.0, "B": 2.0}, "raw": '{"k":1}', "xs": [1, 2], "ts": at, "it's`odd": 1},
        {"tags": {"B": 2.5}, "raw": "text", "xs": [3], "ts": at, "it's`odd": None},
    ]
    assert rows(read(spark, module_for(OPENCSV, "day date"), {"day": "20458"})) == [{"day": at.date()}]


def test_types_are_taken_from_glue_on_each_run(spark):
    module = module_for(PARQUET, "m map<string,int>")
    storage = kit.descriptor(PARQUET, "m map<string,bigint>; b binary", "s3://unused/")
    table = {"Name": "t", "StorageDescriptor": storage, "PartitionKeys": kit.parse_columns("dt date")}
    kit.glue.update_table(DatabaseName=module.DATABASE, TableInput=table)
    frame = read(spark, module, {"dt": "2026-01-05"}, {"dt": kit.NULL_PARTITION})
    assert rows(frame) == [{"m": None, "b": None, "dt": day} for day in (dt.date(2026, 1, 5), None)]
    stored = module.conform(spark.sql("SELECT map('k', 1) AS m, 'Z2x1' AS b"), table)
    assert rows(stored) == [{"m": {"k": 1}, "b": b"Z2x1", "dt": None}]


@pytest.mark.trino
def test_binary_text_is_decoded_as_trino_decodes_it(spark):
    texts = ["Z2x1ZQ==", "Z2x1ZQ", "Z2x1ZQ=", "not base64!", "abcde", "abc", "a-_b", "Z2=x1", "Z2x1 ZQ", "a", "é"]
    file = kit.delimited("".join(f"{at},{text}\n" for at, text in enumerate(texts)))
    database = kit.load("spark", [Case("t", LAZY, "id int; bin binary", {"": file})])
    records = [{"id": at, "bin": text} for at, text in enumerate(texts)]
    frame = read(spark, module_for(LAZY, "id int; bin binary"), *records)
    assert rows(frame) == kit.query(f"SELECT * FROM {database}.t ORDER BY id")


REFUSED = "CANNOT_SAFELY_CAST"
ONE_OF_EACH = {
    "boolean": pa.array([True]),
    "tinyint": pa.array([1], pa.int8()),
    "smallint": pa.array([1], pa.int16()),
    "int": pa.array([1], pa.int32()),
    "bigint": pa.array([1]),
    "float": pa.array([1], pa.float32()),
    "double": pa.array([1.0]),
    "decimal(5,2)": pa.array([Decimal(1)], pa.decimal128(5, 2)),
    "decimal(20,0)": pa.array([Decimal(1)], pa.decimal128(20, 0)),
    "string": pa.array(["1"]),
    "binary": pa.array([b"1"]),
    "date": pa.array([dt.date(2026, 1, 5)]),
    "timestamp": pa.array([dt.datetime(2026, 1, 5)], pa.timestamp("us", "UTC")),
    "array<bigint>": pa.array([[1]]),
    "array<string>": pa.array([["1"]]),
    "map<string,bigint>": pa.array([[("1", 1)]], pa.map_(pa.string(), pa.int64())),
    "map<bigint,string>": pa.array([[(1, "1")]], pa.map_(pa.int64(), pa.string())),
    "struct<a:bigint>": pa.array([{"a": 1}]),
    "struct<a:string>": pa.array([{"a": "1"}]),
    "struct<a:bigint,b:bigint>": pa.array([{"a": 1, "b": 1}]),
}
TARGETS = [*ONE_OF_EACH, "varchar(99)", "char(99)"]


def error_of(write) -> str | None:
    """The last part of the class of the error that Spark raises, if it does."""
    try:
        write()
    except Exception as error:
        return str(error).split("[", 1)[1].split("]", 1)[0].split(".")[-1]
    return None


def stage(spark, folder: Path, file: kit.File):
    (folder / file.name).write_bytes(file.body)
    return spark.read.parquet(str(folder / file.name))


def test_cast_verdicts_agree_with_an_insert_for_every_pair_of_types(spark, tmp_path):
    file = parquet(**{f"c{at}": values for at, values in enumerate(ONE_OF_EACH.values())})
    listed = "; ".join(f"c{at} {kind}" for at, kind in enumerate(ONE_OF_EACH))
    database, source = kit.load("spark", [Case("t", PARQUET, listed, {"": file})]), stage(spark, tmp_path, file)
    assert [kind for _, kind in source.dtypes] == list(ONE_OF_EACH)
    source.createOrReplaceTempView("source")
    ours, sparks = {}, {}
    for number, to in enumerate(TARGETS):
        target = create_target(database, f"to{number}", "; ".join(f"{name} {to}" for name in source.columns))
        found = etl(database, "t", "--target", target)["loads"][0]["problems"]
        found = [problem for problem in found if not problem["count"] or problem["count"]["least"]]
        spark.sql(f"CREATE TABLE to{number} (c {to}) USING parquet")
        for name, kind in source.dtypes:
            own = [p["error"] for p in found if p["column"].replace("[", ".").split(".")[0] == name and p["error"]]
            ours[kind, to] = own[0] if own else None
            insert = f"INSERT INTO to{number} SELECT {name} FROM source"
            sparks[kind, to] = error_of(lambda insert=insert: spark.sql(insert))
    assert ours == sparks
    assert (len(sparks), sum(error is None for error in sparks.values())) == (440, 118)


@pytest.mark.parametrize(
    "listed",
    ["n int; s string", "n decimal(9,0); s string", "n bigint; s varchar(3)", "n bigint", "n bigint; s string; z int"],
)
def test_the_errors_are_named_as_spark_names_them(spark, tmp_path, listed):
    file = parquet(n=[3_000_000_000], s=["abcd"])
    database = kit.load("spark", [Case("t", PARQUET, "n bigint; s varchar(9)", {"": file})])
    [(_, predicted)] = problems(etl(database, "t", "--target", create_target(database, "target", listed), status=1))
    spark.sql(f"CREATE TABLE {database} ({listed.replace(';', ',')}) USING parquet")
    with pytest.raises(Exception, match=predicted):
        stage(spark, tmp_path, file).write.insertInto(database)


@pytest.mark.parametrize(
    ("listed", "says"),
    [
        ("u struct<b:bigint,a:bigint>; n bigint", None),
        ("n bigint; u struct<a:bigint,b:bigint>; z int", "CANNOT_FIND_DATA"),
        ("n bigint; u struct<a:bigint>", "EXTRA_STRUCT_FIELDS"),
        ("n bigint", "TOO_MANY_DATA_COLUMNS"),
        ("n bigint; u struct<a:bigint,b:bigint>", "Null value appeared in non-nullable field"),
    ],
)
def test_a_write_by_name_agrees_with_sparks_resolver(spark, tmp_path, listed, says):
    """PySpark ships no catalog that `writeTo` can use, so this calls the rule that it would run."""
    file, is_required = parquet(n=[1, None], u=[{"a": 1, "b": 2}] * 2), "Null" in (says or "")
    database = kit.load("spark", [Case("t", PARQUET, "n bigint; u struct<a:bigint,b:bigint>", {"": file})])
    target = create_target(database, "target", listed, n={"iceberg.field.optional": str(not is_required)})
    predicted = [error for _, error in problems(etl(database, "t", "--target", target, "--by-name"))]
    assert predicted == (["NOT_NULL_ASSERT_VIOLATION"] if is_required else [says] if says else [])
    ddl = listed.replace(";", " NOT NULL," if is_required else ",")
    frames = spark.createDataFrame([], ddl), stage(spark, tmp_path, file)
    expected, query = (frame._jdf.queryExecution().analyzed() for frame in frames)
    sql, session = spark._jvm.org.apache.spark.sql, spark._jsparkSession
    with pytest.raises(Exception, match=says) if says else contextlib.nullcontext():
        resolve = sql.catalyst.analysis.TableOutputResolver.resolveOutputColumns
        plan = resolve("t", expected.output(), query, True, session.sessionState().conf(), False)
        assert len(sql.Dataset.ofRows(session, plan).collectAsList()) == 2
