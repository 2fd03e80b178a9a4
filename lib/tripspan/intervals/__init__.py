"""Arrays in, bounds out. Imports no model."""
