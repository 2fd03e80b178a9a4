# Databricks notebook source
# MAGIC %md
# MAGIC # The paper's study
# MAGIC
# MAGIC Morgan, Zhou and Feng, in "Prediction Intervals of Machine Learning Models for Taxi Trip Length", compare seven
# MAGIC intervals on the yellow cabs of August 2016. This notebook repeats the study, and prints their tables beside its
# MAGIC own.
# MAGIC
# MAGIC | Methods | Models | Interval |
# MAGIC |---|---|---|
# MAGIC | 1 to 4 | Forest, boosting, dropout network, Gaussian network | The model's variance plus inherent noise |
# MAGIC | 5 to 7 | Forest, boosting, plain network | Conformal, scaled by the errors of the nearest trips |
# MAGIC
# MAGIC First add the tripspan wheel and `tensorflow` to the notebook's environment, or to the cluster's libraries
# MAGIC (docs/cluster.md). The paper's month has ten million trips; `green:2024-05` is a small one to start with.
# MAGIC `settings` is JSON, such as `{"models.forest.trees": 100}`.

# COMMAND ----------

import json

import pandas as pd
from databricks.sdk.runtime import dbutils, display, spark

import tripspan
from tripspan.report import figures, published

dbutils.widgets.text("source", "yellow:2016-08")
dbutils.widgets.text("folder", "/Volumes/main/default/tripspan/paper")
dbutils.widgets.text("settings", "{}")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Run the study
# MAGIC
# MAGIC The `paper` config splits at random and uses the mean speed of the trip's own hour, as the paper does. Both let
# MAGIC the future into the model, so these figures flatter it. For intervals to use, see the `taxi_job` notebook.

# COMMAND ----------

settings = json.loads(dbutils.widgets.get("settings"))
run = tripspan.run(spark, dbutils.widgets.get("source"), dbutils.widgets.get("folder"), "paper", settings=settings)
print(published.caveat(run.metrics))

# COMMAND ----------

# MAGIC %md
# MAGIC ## The two tables

# COMMAND ----------

for table in published.beside_paper(run.metrics):
    # Each of our columns is followed by one headed "Paper", and `display` needs distinct names.
    names = [f"Paper's {table.header[at - 1]}" if name == "Paper" else name for at, name in enumerate(table.header)]
    print(f"{table.title}. {table.note}")
    display(pd.DataFrame(table.rows, columns=names))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Promise and width
# MAGIC
# MAGIC In the paper, the variance methods cover far more than a promised 90%, and pay for it in width. The conformal
# MAGIC ones land on the level.

# COMMAND ----------

display(figures.promised_coverage(run.metrics))
display(figures.width_against_coverage(run.metrics))
