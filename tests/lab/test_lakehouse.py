"""Iceberg and Delta tables that Trino wrote and changed, held against Trino's own answers."""

import json
import os
import random

import kit
import pytest
from lakehouse_kit import CATALOGS, Table, gluedrift, problems

pytestmark = pytest.mark.trino

MAPPED = {"column_mapping_mode": "NAME", "checkpoint_interval": 3}
KINDS = {
    "parquet": ("iceberg", {}),
    "orc": ("iceberg", {"format": "ORC"}),
    "avro": ("iceberg", {"format": "AVRO"}),
    "delta-name": ("delta", MAPPED),
    "delta-id": ("delta", MAPPED | {"column_mapping_mode": "ID"}),
}
TYPES = {
    "bigint": "{}",
    "varchar": "'v{}'",
    "double": "{}.5e0",
    "array(bigint)": "ARRAY[{}]",
    "date": "DATE '2026-01-01'",
}
SEEDS = range(*map(int, os.environ.get("LAB_SEEDS", "0:1").split(":")))
UUID = "12151fd2-7586-11e9-8f9e-2a86e4085a59"
BASIC = "id bigint, note varchar, dt varchar"
THREE_DAYS = "INSERT INTO @ VALUES (1, 'a', '1'), (2, 'b', '1'), (3, 'c', '2'), (4, 'd', '2'), (5, 'e', '3')"


def basic(catalog: str, **properties: object) -> Table:
    table = Table(catalog, BASIC, **properties)
    table.sql(THREE_DAYS)
    return table


def change_at_random(table: Table, columns: dict[str, str], rng: random.Random) -> set[str]:
    """Inserts, deletes, updates, renames, drops and adds. Returns the columns that were added."""
    added, rows = set(), 0
    steps = ["insert"] * 2 + ["delete", "thin", "update", "rename", "drop", "add", "insert", "insert"]
    for step in steps[:2] + rng.sample(steps[2:], len(steps) - 2):
        name, day = rng.choice(sorted(columns)), rng.randrange(1, 5)
        if step == "insert":
            values = []
            for dt in rng.sample(range(1, 5), 3):
                shares = {own: rng.choice((0, 0.4, 1, 1)) for own in columns}
                for _ in range(3):
                    rows += 1
                    cells = [
                        TYPES[kind].format(rows) if rng.random() < shares[own] else "NULL"
                        for own, kind in columns.items()
                    ]
                    values.append(f"({rows}, '{dt}', {', '.join(cells)})")
            table.sql(f"INSERT INTO @ (id, dt, {', '.join(columns)}) VALUES {', '.join(values)}")
        elif step == "delete":
            table.sql(f"DELETE FROM @ WHERE {name} IS NOT NULL AND dt <> '{day}'")
        elif step == "thin":
            table.sql(f"DELETE FROM @ WHERE id % 3 = {day % 3}")
        elif step == "update":
            table.sql(f"UPDATE @ SET {name} = NULL WHERE dt = '{day}' AND id > 0")
        elif step == "rename":
            table.sql(f"ALTER TABLE @ RENAME COLUMN {name} TO {name}_r")
            columns[f"{name}_r"] = columns.pop(name)
            added |= {f"{name}_r"} if name in added else set()
        elif step == "drop":
            table.sql(f"ALTER TABLE @ DROP COLUMN {name}")
            del columns[name]
        else:
            # The name of a column that was dropped or renamed, where there is one.
            name = next(own for own in "abcdef" if own not in columns)
            table.sql(f"ALTER TABLE @ ADD COLUMN {name} varchar")
            columns[name] = "varchar"
            added.add(name)
    return added


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_empty_columns_are_those_that_trino_counts(kind, seed, tmp_path):
    (catalog, properties), columns = KINDS[kind], dict(zip("abcde", TYPES, strict=True))
    table = Table(catalog, f"id bigint, dt varchar, {', '.join(map(' '.join, columns.items()))}", **properties)
    table.audit("--state", tmp_path)
    added = change_at_random(table, columns, random.Random(f"{kind} {seed}"))
    table.sql("INSERT INTO @ (id, dt) VALUES (0, '5')")
    truth, reported = table.empty_in_trino(), table.reported_empty()
    assert truth and reported <= truth
    # A warning on an added column leaves out the partitions from before it came into use.
    assert {name for name, _ in truth - reported} <= added & {name for name, _ in reported}
    assert {own for _, own, _ in problems(table.audit())} <= {"all_null_column"}
    assert table.reported_empty("--state", tmp_path) == table.reported_empty("--state", tmp_path) == reported


@pytest.mark.parametrize("catalog", CATALOGS)
def test_counts_come_from_the_metadata_and_an_unchanged_table_costs_no_get(catalog, tmp_path):
    table = basic(catalog)
    table.sql("INSERT INTO @ VALUES (6, NULL, '4')")
    report = table.audit("--state", tmp_path)
    [finding], coverage = report["findings"], report["tables"][0]["coverage"]
    assert (finding["severity"], finding["column"], finding["partitions"]) == ("warning", "note", ["dt=4"])
    assert list(kit.query(finding["evidence"]["query"], catalog)[0].values()) == [1, 0]
    assert (coverage["partitions_read"], coverage["objects_seen"], coverage["objects_read"]) == (4, 4, 0)
    again = table.audit("--state", tmp_path)
    assert again["findings"] == report["findings"] and again["tables"][0]["coverage"]["bytes_read"] == 0
    table.sql("INSERT INTO @ VALUES (7, 'late', '4')")
    assert table.audit("--state", tmp_path)["findings"] == []


def test_every_type_and_every_evolution_of_an_iceberg_table_is_quiet():
    columns = (
        "n int, x real, m decimal(9,2), gone int, at timestamp(6), z timestamp(6) with time zone, t time(6), u uuid,"
        ' bin varbinary, "odd name" varchar, s row(a int, b row(c varchar)), xs array(row(q int)), kv map(varchar, int)'
    )
    rest = (
        "TIMESTAMP '2026-01-01 00:00:00 UTC', TIME '10:00:00', uuid(), X'00', 'o', ROW(1, ROW('c')),"
        " ARRAY[CAST(ROW(1) AS row(q int))], MAP(ARRAY['k'], ARRAY[1])"
    )
    table = Table("iceberg", columns, ())
    table.sql(
        f"INSERT INTO @ VALUES (1, 1, 1, NULL, TIMESTAMP '2026-01-05 01:00:00', {rest})",
        "ALTER TABLE @ SET PROPERTIES partitioning = ARRAY['month(at)', 'n']",
        f"INSERT INTO @ VALUES (2, 2, 2, NULL, TIMESTAMP '2026-02-05 01:00:00', {rest})",
        "ALTER TABLE @ DROP COLUMN gone",
        "ALTER TABLE @ ALTER COLUMN n SET DATA TYPE bigint",
        "ALTER TABLE @ ALTER COLUMN x SET DATA TYPE double",
        "ALTER TABLE @ ALTER COLUMN m SET DATA TYPE decimal(20,2)",
        "ALTER TABLE @ RENAME COLUMN n TO number",
        "ALTER TABLE @ ADD COLUMN late varchar",
        "ALTER TABLE @ SET PROPERTIES partitioning = ARRAY['day(at)', 'bucket(number,4)', 'truncate(\"odd name\",1)']",
        f"INSERT INTO @ VALUES (3, 3, 3, TIMESTAMP '2026-03-05 01:00:00', {rest}, 'l'), (4, 4, 4, NULL, {rest}, 'l')",
        "ALTER TABLE @ ADD COLUMN unused varchar",
    )
    for _ in ("as written", "compacted"):
        report = table.audit()
        assert (report["tables"][0]["status"], problems(report)) == ("audited", set())
        assert {f["column"] for f in report["findings"]} == {"late", "unused"}
        table.sql("ALTER TABLE @ EXECUTE optimize")


def test_partitions_have_the_names_of_their_own_spec():
    table = Table("iceberg", "at timestamp(6), region varchar, a int, b int", ("month(at)",))
    table.sql(
        "INSERT INTO @ VALUES (TIMESTAMP '2026-01-05', 'eu', NULL, 1), (TIMESTAMP '2026-02-01', 'eu', NULL, 1)",
        "ALTER TABLE @ SET PROPERTIES partitioning = ARRAY['day(at)', 'region']",
        "INSERT INTO @ VALUES (TIMESTAMP '2026-02-20', 'a/b c', 1, 1), (TIMESTAMP '2026-03-01', 'eu', 1, NULL)",
    )
    # February has a value for `a`, in a file of the newer spec.
    assert table.reported_empty() == {("a", "at_month=2026-01"), ("b", "at_day=2026-03-01/region=eu")}
    for finding in table.audit()["findings"]:
        assert list(kit.query(finding["evidence"]["query"], "iceberg")[0].values()) == [1, 0]
    assert table.reported_empty("--partitions", "at_day > '2026-02-25'") == {("b", "at_day=2026-03-01/region=eu")}


@pytest.mark.parametrize("catalog", CATALOGS)
def test_structs_and_columns_without_counts_are_judged_too(catalog):
    wide = ", ".join(f"c{at} int" for at in range(105))
    table = Table(catalog, f"dt varchar, s row(a int, b int), xs array(int), {wide}")
    ones = ", ".join(["1"] * 104)
    table.sql(
        f"INSERT INTO @ VALUES ('1', ROW(1, 1), ARRAY[1], {ones}, 1), ('2', ROW(1, NULL), ARRAY[], {ones}, 1),"
        f" ('3', ROW(NULL, NULL), ARRAY[NULL], {ones}, 1), ('4', NULL, NULL, {ones}, NULL)"
    )
    assert table.empty_in_trino() == {("s", "dt=4"), ("xs", "dt=4"), ("c104", "dt=4")}
    assert table.reported_empty() == table.empty_in_trino() | {("s.b", "dt=2"), ("s.a", "dt=3"), ("s.b", "dt=3")}


@pytest.mark.parametrize("catalog", CATALOGS)
def test_a_rise_in_the_share_of_nulls(catalog):
    table = Table(catalog, BASIC)
    table.sql(
        "INSERT INTO @ SELECT n, IF(d = 5 AND n > 20, NULL, 'a'), CAST(d AS varchar)"
        " FROM UNNEST(sequence(1, 100)) AS x(n), UNNEST(sequence(1, 5)) AS y(d)"
    )
    [finding] = table.audit()["findings"]
    assert (finding["kind"], finding["severity"], finding["partitions"]) == ("null_rate_shift", "warning", ["dt=5"])
    table.sql("DELETE FROM @ WHERE note IS NULL")
    assert table.audit()["findings"] == []


@pytest.mark.parametrize("as_json", ["true", "false"])
def test_a_delta_checkpoint_stands_for_the_commits_before_it(as_json):
    table = Table("delta", BASIC, checkpoint_interval=2)
    first = "t/_delta_log/00000000000000000000.json"
    commit = kit.s3.get_object(Bucket=table.database, Key=first)["Body"].read().decode()
    setting = f'"configuration":{{"delta.checkpoint.writeStatsAsJson":"{as_json}",'
    kit.s3.put_object(Bucket=table.database, Key=first, Body=commit.replace('"configuration":{', setting))
    table.sql(
        "CALL system.flush_metadata_cache()",
        THREE_DAYS,
        "INSERT INTO @ VALUES (6, NULL, '4')",
        "DELETE FROM @ WHERE id = 1",
        "ALTER TABLE @ ADD COLUMN late int",
        "UPDATE @ SET note = NULL WHERE id = 5",
        "DELETE FROM @ WHERE id = 3",
    )
    log = table.keys("t/_delta_log/0")
    checkpoint = max(key for key in log if key.endswith(".checkpoint.parquet"))
    for key in log[: log.index(checkpoint)]:
        kit.s3.delete_object(Bucket=table.database, Key=key)
    assert table.reported_empty() == table.empty_in_trino() >= {("note", "dt=3"), ("note", "dt=4")}
    assert problems(table.audit()) == {("warning", "all_null_column", "note")}
    assert table.audit()["tables"][0]["coverage"]["objects_read"] == 0


@pytest.mark.parametrize("catalog", CATALOGS)
def test_a_live_file_that_is_gone_is_an_error_and_a_dead_one_is_nothing(catalog, tmp_path):
    table = basic(catalog)
    dead = table.live_keys("dt = '3'")
    table.sql("DELETE FROM @ WHERE dt = '3'")
    kit.s3.delete_object(Bucket=table.database, Key=dead[0])
    assert table.audit("--state", tmp_path)["findings"] == []
    [live] = table.live_keys("dt = '2'")
    kit.s3.delete_object(Bucket=table.database, Key=live)
    [finding] = table.audit("--state", tmp_path)["findings"]
    assert (finding["kind"], finding["impact"], finding["partitions"]) == ("unreadable_file", "query_fails", ["dt=2"])
    assert finding["evidence"]["examples"][0]["object"].endswith(live) and table.fails_in_trino()
    kit.s3.put_object(Bucket=table.database, Key=live, Body=b"something else")
    assert "overwritten" in table.audit()["findings"][0]["message"] and table.fails_in_trino()


@pytest.mark.parametrize(
    ("catalog", "part", "kind"),
    [
        ("iceberg", ".metadata.json", "invalid_definition"),
        ("iceberg", "/snap-", "unreadable_file"),
        ("iceberg", "-m0.avro", "unreadable_file"),
        ("delta", "_delta_log", "invalid_definition"),
        ("delta", "00.json", "unreadable_file"),
        ("delta", "01.json", "unreadable_file"),
    ],
)
def test_metadata_that_is_gone(catalog, part, kind, tmp_path):
    table = basic(catalog)
    table.sql("INSERT INTO @ VALUES (6, 'f', '4')")
    assert table.audit("--state", tmp_path)["findings"] == []
    for key in (key for key in table.keys() if part in key):
        kit.s3.delete_object(Bucket=table.database, Key=key)
    for args in [(), ("--state", tmp_path), ("--state", tmp_path)]:
        assert problems(table.audit(*args)) == {("error", kind, None)}
    if catalog == "delta":
        table.sql("CALL system.flush_metadata_cache()")
    [impact] = [finding["impact"] for finding in table.audit()["findings"]]
    assert impact == ("query_fails" if table.fails_in_trino() else "missing_rows")


@pytest.mark.parametrize("catalog", CATALOGS)
def test_a_table_that_lost_its_type(catalog):
    table = basic(catalog)
    table.edit_record(
        lambda record: [record["Parameters"].pop(key, 0) for key in ("table_type", "spark.sql.sources.provider")]
    )
    [finding] = table.audit()["findings"]
    assert (finding["kind"], finding["severity"]) == ("invalid_definition", "error")
    assert "lost its table_type" in finding["message"] and table.fails_in_trino()


@pytest.mark.parametrize("catalog", CATALOGS)
def test_glues_copy_of_the_schema_out_of_step(catalog):
    table = basic(catalog)
    copy = kit.parse_columns("id int; dt string; stale string")
    table.edit_record(lambda record: record["StorageDescriptor"].update(Columns=copy))
    assert problems(table.audit()) == {
        ("warning", "type_drift", "id"),
        ("warning", "undeclared_column", "note"),
        ("warning", "missing_column", "stale"),
    }


@pytest.mark.parametrize(("catalog", "folder"), [("iceberg", "t/data/"), ("iceberg", "t/"), ("delta", "t/")])
def test_its_folder_registered_as_plain_parquet(catalog, folder):
    table = Table(catalog, BASIC, ())
    table.sql(THREE_DAYS)
    storage = kit.descriptor(kit.PARQUET, "id bigint; note string", f"s3://{table.database}/{folder}")
    plain = {"Name": "plain", "TableType": "EXTERNAL_TABLE", "StorageDescriptor": storage}
    kit.glue.create_table(DatabaseName=table.database, TableInput=plain)
    reads_metadata_files = (catalog, folder) == ("iceberg", "t/")
    assert ("error" if reads_metadata_files else "warning", "format_mismatch", None) in problems(
        table.audit(table="plain")
    )
    table.sql("UPDATE @ SET note = 'new' WHERE id = 1")
    [finding] = table.audit(table="plain")["findings"]
    assert (finding["kind"], finding["impact"]) == (
        "format_mismatch",
        "query_fails" if reads_metadata_files else "wrong_value",
    )
    if not reads_metadata_files:
        assert kit.query(f"SELECT * FROM {table.database}.plain WHERE note = 'a'")
    synced = gluedrift("sync", "-d", table.database, "-t", "plain", "--allow", "add-columns", "--apply")
    assert (
        len(kit.glue.get_table(DatabaseName=table.database, Name="plain")["Table"]["StorageDescriptor"]["Columns"]) == 2
    )
    assert reads_metadata_files or "Register it as one" in synced.stdout
    assert "would return old rows" in gluedrift("infer", f"s3://{table.database}/{folder}").stderr


@pytest.mark.parametrize("catalog", CATALOGS)
def test_repairs_say_why_they_write_nothing_and_etl_takes_the_real_schema(catalog):
    table = Table(catalog, "id bigint, note varchar NOT NULL, dt varchar")
    table.edit_record(lambda record: record["StorageDescriptor"].update(Columns=kit.parse_columns("other string")))
    before = table.record()
    for command in ("fix", "sync"):
        assert "only its own writers" in gluedrift(command, "-d", table.database, "--apply").stdout
    assert table.record() == before
    assert "s3:GetObject" in gluedrift("doctor", "-d", table.database).stdout
    assert "through Spark" in gluedrift("etl", "-d", table.database).stdout
    source = kit.load(
        "source",
        [kit.Case("s", kit.PARQUET, "id bigint; note string", {"dt=1": kit.parquet(id=[1, 2], note=["a", None])})],
    )
    [load] = json.loads(gluedrift("etl", "-d", source, "--target", table.name, "-f", "json").stdout)["tables"][0][
        "loads"
    ]
    assert load["caveat"] is None and {problem["column"] for problem in load["problems"]} == {"note"}


@pytest.mark.parametrize(
    ("column", "value", "partitioning", "name"),
    [
        ('"event-date" date', "DATE '2026-03-01'", ('"event-date"',), "event-date=2026-03-01"),
        ("k decimal(9,2)", "1.50", ("k",), "k=1.50"),
        ("k timestamp(6)", "TIMESTAMP '2026-03-01 08:00:00'", ("k",), "k=2026-03-01 08:00:00"),
        ("k timestamp(6) with time zone", "TIMESTAMP '2026-03-01 08:00:00 UTC'", ("hour(k)",), "k_hour=2026-03-01-08"),
        ("k boolean", "true", ("k",), "k=true"),
        ("k uuid", f"UUID '{UUID}'", ("k",), f"k={UUID}"),
        ("k bigint", "1234", ("truncate(k, 100)",), "k_trunc=1200"),
    ],
)
def test_each_type_of_partition_value(column, value, partitioning, name):
    table = Table("iceberg", f"{column}, note varchar", partitioning)
    table.sql(f"INSERT INTO @ VALUES ({value}, NULL), (NULL, 'a')")
    assert table.reported_empty() == {("note", name)}


def test_a_partition_field_that_format_1_has_dropped():
    table = Table("iceberg", BASIC, ("dt", "id"), format_version=1)
    table.sql(
        "INSERT INTO @ VALUES (1, NULL, '1'), (2, 'b', '1')",
        "ALTER TABLE @ SET PROPERTIES partitioning = ARRAY['dt']",
        "INSERT INTO @ VALUES (3, NULL, '2'), (4, 'd', '3')",
    )
    assert table.reported_empty() == {("note", "dt=1/id=1"), ("note", "dt=2")}


@pytest.mark.parametrize("kind", ["parquet", "orc", "avro"])
def test_a_file_is_read_by_field_id_when_a_name_has_passed_to_another_column(kind):
    table = Table("iceberg", "id bigint, a varchar, s row(x int, y int), dt varchar", **KINDS[kind][1])
    table.sql(
        "INSERT INTO @ VALUES (1, 'v', ROW(1, 1), '1'), (2, NULL, ROW(NULL, 2), '1')",
        "ALTER TABLE @ RENAME COLUMN a TO b",
        "DELETE FROM @ WHERE id = 1",
        "ALTER TABLE @ RENAME COLUMN id TO a",
    )
    assert table.reported_empty() == {("b", "dt=1"), ("s.x", "dt=1")}
