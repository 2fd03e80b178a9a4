# Databricks notebook source
# MAGIC %md
# MAGIC # Score planned trips
# MAGIC
# MAGIC The first task of the bundle's scheduled job.
# MAGIC
# MAGIC | Widget | Takes |
# MAGIC |---|---|
# MAGIC | `folder` | The folder of a finished run |
# MAGIC | `planned_table` | Trips to come: a pickup time, both ends, and the distance if it is known |
# MAGIC | `recent_table` | Finished trips of the last weeks, up to five million |
# MAGIC | `bounds_table` | The table to which the planned trips are appended, with their bounds and `scored_at` |

# COMMAND ----------

from databricks.sdk.runtime import dbutils, spark
from pyspark.sql import functions as F

import tripspan

dbutils.widgets.text("folder", "/Volumes/main/default/tripspan/taxi")
dbutils.widgets.text("planned_table", "main.default.planned_trips")
dbutils.widgets.text("recent_table", "main.default.recent_trips")
dbutils.widgets.text("bounds_table", "main.default.trip_bounds")

# COMMAND ----------

model = tripspan.load(dbutils.widgets.get("folder"))
planned, recent = spark.table(dbutils.widgets.get("planned_table")), spark.table(dbutils.widgets.get("recent_table"))

answers = model.predict(planned, history=recent).withColumn("scored_at", F.current_timestamp())
answers.write.saveAsTable(dbutils.widgets.get("bounds_table"), mode="append", mergeSchema=True)
