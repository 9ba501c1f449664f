"""The DDL that `infer` and `fix --emit sql` print, run by Hive and Trino.

Athena's DDL is Hive's dialect, and its views are Trino's. So the Hive inside Spark runs the statements that make
tables, what it stores is copied to Glue, and Trino runs CREATE VIEW and reads the rows.
"""

import os
import subprocess

import kit
import pytest
import spark_kit
from kit import HEADER, LAZY, OPENX, PARQUET, Case, delimited, glue, jsonl, parquet
from test_infer import FOLDERS, folder, lake
from views_kit import AMOUNTS, FRACTION, WHOLE, Lake

pytestmark = [pytest.mark.spark, pytest.mark.trino]

# Hive loads a table's SerDe, and has no OpenX. This one takes its place there.
STAND_IN = "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe"


class Hive:
    """Hive has no S3 here either, so it is told that the buckets are folders under `root`."""

    def __init__(self, spark, root):
        self.client = spark._jsparkSession.sharedState().externalCatalog().unwrapped().client()
        self.root = f"file:{root}/"
        self.run("SET hive.variable.substitute=false")  # Athena leaves the ${key} of a projection's template alone

    def run(self, statement: str) -> None:
        self.client.runSqlHive(statement.replace("s3://", self.root).replace(OPENX.serde, STAND_IN))

    def restored(self, text: str) -> str:
        return text.replace(self.root, "s3://").replace(STAND_IN, OPENX.serde)

    def storage(self, own) -> dict:
        serde = own.getSerdeInfo()
        return {
            "Columns": columns(own.getCols()),
            "Location": self.restored(own.getLocation()),
            "InputFormat": own.getInputFormat(),
            "OutputFormat": own.getOutputFormat(),
            "SerdeInfo": {
                "SerializationLibrary": self.restored(serde.getSerializationLib()),
                "Parameters": dict(serde.getParameters()),
            },
        }

    def copy_to_glue(self, database: str) -> None:
        state = self.client.state()
        state.setCurrentSessionState(state)
        metastore = self.client.client().getMSC()
        for name in metastore.getAllTables(database):
            table = metastore.getTable(database, name)
            record = {
                "Name": name,
                "TableType": table.getTableType(),
                "PartitionKeys": columns(table.getPartitionKeys()),
                "Parameters": {key: self.restored(value) for key, value in table.getParameters().items()},
                "StorageDescriptor": self.storage(table.getSd()),
            }
            glue.create_table(DatabaseName=database, TableInput=record)
            for partition in metastore.listPartitions(database, name, -1):
                record = {"Values": list(partition.getValues()), "StorageDescriptor": self.storage(partition.getSd())}
                glue.create_partition(DatabaseName=database, TableName=name, PartitionInput=record)


def columns(fields) -> list[dict]:
    return [{"Name": field.getName(), "Type": field.getType()} for field in fields]


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    settings = {
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:ddl;create=true",
    }
    with spark_kit.session(tmp_path_factory.mktemp("warehouse"), settings) as spark:
        spark._jvm.System.setProperty("spark.testing", "true")  # or Spark passes no statement on to Hive
        yield Hive(spark, tmp_path_factory.mktemp("buckets"))
        spark._jvm.System.clearProperty("spark.testing")


def printed(*arguments: str) -> str:
    return subprocess.run([os.environ["LAB_BINARY"], *arguments], capture_output=True, text=True, check=True).stdout


def statements(script: str) -> list[str]:
    """Split at every semicolon, as the simplest client does."""
    return [statement.strip() for statement in script.split(";") if statement.strip()]


def test_the_tables_that_infer_prints_read_the_meant_rows(hive):
    cases = [folder(name) for name in FOLDERS]
    database = lake(*cases)
    hive.run(f"CREATE DATABASE {database}")
    hive.run(f"USE {database}")
    for case in cases:
        for statement in statements(printed("infer", f"s3://{database}/{case.name}")):
            hive.run(statement)
    hive.copy_to_glue(database)
    verdicts = {case.name: kit.judge(case.relation(database), case.meant(), tuple(case.meant()[0])) for case in cases}
    assert verdicts == dict.fromkeys(FOLDERS, ("none", ""))


def test_the_views_that_fix_prints_read_the_meant_rows(hive, tmp_path):
    nested = {"dt=1": jsonl('{"u":{"end":[1]}}'), "dt=2": jsonl('{"u":{"end":[1.5]}}')}
    quoted = {"dt=1": delimited("id,note\n1,a\n", True), "dt=2": delimited('id;note\n2;"b;\\c"\n', True, ";")}
    drifted = Lake(
        tmp_path,
        Case("odd_values", LAZY, AMOUNTS, {"dt=1": WHOLE, "dt=it's": FRACTION}),
        Case("projected", LAZY, AMOUNTS, {"dt=2026-03-01": WHOLE, "dt=2026-03-02": FRACTION}),
        Case("nested", OPENX, "u struct<end:array<int>>", nested),
        Case("quoted", LAZY, "id int; note string", quoted, parameters=HEADER),
        Case("stored", PARQUET, "amount bigint", {"dt=1": parquet(amount=[4]), "dt=2": parquet(amount=[3.5])}),
    )
    script = statements(drifted.call("fix", "--emit", "sql").stdout)
    views = [statement for statement in script if statement.startswith("CREATE OR REPLACE VIEW")]
    for statement in script:
        if statement not in views:
            hive.run(statement)
    glue.create_database(DatabaseInput={"Name": drifted.helper_database})
    hive.copy_to_glue(drifted.helper_database)
    kit.each(kit.query, views)
    drifted.add("projected", "dt=2026-03-03", kit.Part([FRACTION]))
    assert drifted.misread() == {}
