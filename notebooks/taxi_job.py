# Databricks notebook source
# MAGIC %md
# MAGIC # How long will the taxi take?
# MAGIC
# MAGIC From New York's raw trip records to intervals such as "12 to 21 minutes, nine times in ten", with a check on
# MAGIC later trips that they keep that promise.
# MAGIC
# MAGIC First add the tripspan wheel to the notebook's environment, or to the cluster's libraries (docs/cluster.md).
# MAGIC
# MAGIC | Widget | Takes |
# MAGIC |---|---|
# MAGIC | `source` | TLC months, which are downloaded; files on a volume; or `table:catalog.schema.trips` |
# MAGIC | `folder` | The run folder, on a volume that exists |
# MAGIC | `predictions_table` | The table to which the test trips' predictions are appended |
# MAGIC | `settings` | Other settings as JSON, such as `{"confidence": [0.8, 0.9]}` |

# COMMAND ----------

import json

import pandas as pd
from databricks.sdk.runtime import dbutils, display, displayHTML, spark

import tripspan
from tripspan.report import figures
from tripspan.report.page import render_page
from tripspan.report.terminal import summary

dbutils.widgets.text("source", "green:2024-01..2024-06")
dbutils.widgets.text("folder", "/Volumes/main/default/tripspan/taxi")
dbutils.widgets.text("predictions_table", "main.default.trip_predictions")
dbutils.widgets.text("settings", "{}")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Run the job
# MAGIC
# MAGIC One call cleans the records, builds features, trains, calibrates, scores the test trips and evaluates. On the
# MAGIC same files, a second call reuses each stage whose settings are unchanged.

# COMMAND ----------

folder, predictions_table = dbutils.widgets.get("folder"), dbutils.widgets.get("predictions_table")
settings = json.loads(dbutils.widgets.get("settings"))

run = tripspan.run(spark, dbutils.widgets.get("source"), folder, settings=settings, predictions_table=predictions_table)
print(summary(run.metrics))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Do the intervals keep their promise?
# MAGIC
# MAGIC A 90% interval should hold 90% of the trips. Among methods that do, the narrower is the better.

# COMMAND ----------

display(figures.promised_coverage(run.metrics))
display(figures.sample_trips(run.metrics))

# COMMAND ----------

# MAGIC %md
# MAGIC An average can hide a group that is served badly, so look at short and long trips, and at each hour.

# COMMAND ----------

display(figures.by_predicted_duration(run.metrics))
display(figures.by_hour(run.metrics))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Trips that have not happened yet
# MAGIC
# MAGIC Three rides that start just as the records end. `history` is finished trips, from which the model reads the
# MAGIC traffic. Bounds are in seconds, and a trip that gets none has a `reason`. A Spark DataFrame works here too.

# COMMAND ----------

planned = pd.DataFrame(
    [
        ("East Harlem to the Upper East Side", 75, 236, 2.0),
        ("Central Harlem to Midtown", 41, 161, 6.5),
        ("East Harlem to LaGuardia", 74, 138, 10.5),
    ],
    columns=["ride", "pickup_zone", "dropoff_zone", "distance_km"],
).assign(pickup_time=pd.Timestamp(run.metrics["stages"]["clean"]["last_pickup"]))

answers = run.model.predict(planned, history=f"{folder}/trips")
display(answers)

# COMMAND ----------

# MAGIC %md
# MAGIC ## The predictions table
# MAGIC
# MAGIC It has a row for each test trip and method.

# COMMAND ----------

display(spark.table(predictions_table).limit(100))

# COMMAND ----------

# MAGIC %md
# MAGIC ## The whole report
# MAGIC
# MAGIC The same page is `report.html` in the run folder.

# COMMAND ----------

displayHTML(render_page(run.metrics))
