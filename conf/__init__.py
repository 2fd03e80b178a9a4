"""Run settings and Spark properties, shipped inside the package."""
