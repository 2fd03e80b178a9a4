"""Intervals for any Spark DataFrame. Knows no taxis."""
