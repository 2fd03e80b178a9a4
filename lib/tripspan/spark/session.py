"""The Spark session of a command: the platform's own where there is one, or else a quiet local one."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources import files

import psutil
from joblib import cpu_count
from pyspark.sql import SparkSession

from tripspan.spark.java import ensure_java

_PLATFORM_VARIABLES = ("DATABRICKS_RUNTIME_VERSION", "SPARK_REMOTE")
_MB = 2**20


def local_properties() -> dict[str, str]:
    """Python workers do the heavy work, so the JVM gets a small share of the memory."""
    memory_mb = psutil.virtual_memory().total // _MB
    cores = max(1, min(cpu_count(), memory_mb // 1500))
    lines = (files("tripspan.conf") / "spark-defaults.conf").read_text().splitlines()
    shared = dict(line.split() for line in lines if line.startswith("spark."))
    # The driver is the executor here. With few cores, the JVM's second compiler takes more time than it saves.
    java_options = f"{shared['spark.executor.extraJavaOptions']} -XX:+UseParallelGC -XX:TieredStopAtLevel=1"
    return shared | {
        "spark.master": f"local[{cores},3]",  # a task whose worker dies is tried again
        "spark.driver.memory": f"{max(1024, min(512 * cores, memory_mb // 4))}m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": java_options,
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


@contextmanager
def _children_write_errors_elsewhere() -> Iterator[None]:
    """The JVM keeps the stderr that it starts with, and hands it on to its Python workers."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def start_local(properties: dict[str, str], verbose: bool = False) -> SparkSession:
    ensure_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with nullcontext() if verbose else _children_write_errors_elsewhere():
        return SparkSession.builder.appName("tripspan").config(map=dict(properties)).getOrCreate()


@contextmanager
def command_session(verbose: bool = False) -> Iterator[SparkSession]:
    """Stops the session afterwards only if it started it."""
    if not verbose:
        warnings.filterwarnings("ignore", module="pyspark")
    if SparkSession.getActiveSession() or any(name in os.environ for name in _PLATFORM_VARIABLES):
        yield SparkSession.builder.getOrCreate()
        return
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    spark = SparkSession.builder.getOrCreate() if submitted else start_local(local_properties(), verbose)
    try:
        yield spark
    finally:
        spark.stop()
