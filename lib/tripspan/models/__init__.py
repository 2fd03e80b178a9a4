"""Arrays in, predictions and variances out. Knows no Spark and no taxis."""
