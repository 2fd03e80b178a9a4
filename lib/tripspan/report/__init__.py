"""Metrics in, one HTML page and terminal tables out. Knows no Spark."""
