# Databricks notebook source
# MAGIC %md
# MAGIC # Intervals for your own model, on your own table
# MAGIC
# MAGIC Any regression model can have intervals that hold the label 90% of the time. All it takes is labelled rows that
# MAGIC the model was not trained on.
# MAGIC
# MAGIC First add the tripspan wheel to the notebook's environment, or to the cluster's libraries (docs/cluster.md).
# MAGIC
# MAGIC | Widget | Takes |
# MAGIC |---|---|
# MAGIC | `table`, `label` | Your table, and the column to predict |
# MAGIC | `features` | Numeric columns, with commas between them |
# MAGIC | `group` | Optional: a column within each of whose values the promise should hold |
# MAGIC | `folder` | Where to save the intervals, on a volume that exists |
# MAGIC | `bounds_table` | The table to which the test rows and their bounds are appended |

# COMMAND ----------

from databricks.sdk.runtime import dbutils, display, spark
from pyspark.sql import functions as F
from sklearn.ensemble import HistGradientBoostingRegressor

from tripspan.spark import ConformalIntervals, IntervalEvaluator, with_predictions

dbutils.widgets.text("table", "samples.nyctaxi.trips")
dbutils.widgets.text("label", "fare_amount")
dbutils.widgets.text("features", "trip_distance, pickup_zip, dropoff_zip")
dbutils.widgets.text("group", "")
dbutils.widgets.text("folder", "/Volumes/main/default/tripspan/intervals")
dbutils.widgets.text("bounds_table", "main.default.fare_bounds")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Split the rows
# MAGIC
# MAGIC Six tenths train the model, two calibrate the intervals and two test them. A hash puts a row in the same part
# MAGIC each time that Spark reads it, which `randomSplit` does not. If your rows drift, split by time instead.

# COMMAND ----------

label, group = dbutils.widgets.get("label"), dbutils.widgets.get("group") or None
features = [name.strip() for name in dbutils.widgets.get("features").split(",")]

rows = spark.table(dbutils.widgets.get("table")).dropna(subset=[label, *features])
tenth = F.pmod(F.xxhash64(label, *features), F.lit(10))
train, calibration, test = rows.where(tenth < 6), rows.where(tenth.isin(6, 7)), rows.where(tenth > 7)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train a model
# MAGIC
# MAGIC Put your own here: anything with `predict`. If your table already has a `prediction` column, no model is needed.

# COMMAND ----------

sample = train.select(label, *features).orderBy(F.rand(0)).limit(200_000).toPandas()
regressor = HistGradientBoostingRegressor(random_state=0).fit(sample[features], sample[label])

# COMMAND ----------

# MAGIC %md
# MAGIC ## Calibrate
# MAGIC
# MAGIC With `difficulty_cols`, an interval is wide where the model erred on similar rows, and narrow where it did well.
# MAGIC docs/own-model.md lists the other options.

# COMMAND ----------

estimator = ConformalIntervals(label_col=label, confidence=[0.8, 0.9], difficulty_cols=features, group_col=group)
intervals = estimator.fit(with_predictions(calibration, regressor))
print(intervals.summary)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Check the promise
# MAGIC
# MAGIC On the test rows, `coverage` should be near each level.

# COMMAND ----------

bounded = intervals.transform(with_predictions(test, regressor))
scores = IntervalEvaluator(label_col=label, confidence=[0.8, 0.9]).table(bounded, by=group)
display(scores)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Keep the results
# MAGIC
# MAGIC `ConformalIntervalsModel.load(folder)` brings the intervals back. They describe this regressor's errors, so keep
# MAGIC the two together, and calibrate again whenever you retrain.

# COMMAND ----------

intervals.save(dbutils.widgets.get("folder"), overwrite=True)
bounded.write.saveAsTable(dbutils.widgets.get("bounds_table"), mode="append")
display(spark.table(dbutils.widgets.get("bounds_table")).limit(100))
