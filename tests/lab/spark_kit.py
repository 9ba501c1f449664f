"""A local Spark session, installed on first use."""

import contextlib
import importlib
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

# A process starts Java once, so these serve every session. Derby would leave its log in the working folder.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -Dderby.stream.error.file=/dev/null"


@contextlib.contextmanager
def session(warehouse: Path, settings: dict[str, str] | None = None):
    subprocess.run([Path(__file__).with_name("lab"), "spark"], check=True)
    importlib.invalidate_caches()
    with pytest.MonkeyPatch.context() as patch:
        if not shutil.which("java"):
            patch.setenv("JAVA_HOME", str(Path(sys.prefix).with_name("trino") / "lib/jvm"))
        for name, value in {"TZ": "UTC", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}.items():
            patch.setenv(name, value)
        time.tzset()
        builder = importlib.import_module("pyspark.sql").SparkSession.builder.master("local[1]")
        options = {
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": str(warehouse),
            "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        }
        spark = builder.config(map=options | (settings or {})).getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        yield spark
        spark.stop()
    time.tzset()
