"""TLC trip records: layouts, download, cleaning, zones, features and a simulator."""
