"""For spark-submit. It merges a folder's files once for each destination that it is sent."""

import sys
from pathlib import Path

from pyspark.sql import SparkSession  # type: ignore[import-not-found]

SETTINGS = {
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Generated code also for the wide events.
    "spark.sql.codegen.maxFields": "1000",
}

spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
rows = spark.read.option("mergeSchema", "true").parquet(sys.argv[1])
with Path(sys.argv[2]).open() as requests:
    for destination in requests:
        rows.coalesce(1).sortWithinPartitions("event_time").write.parquet(destination.strip())
        print("merged", flush=True)
