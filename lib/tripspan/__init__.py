"""Calibrated prediction intervals for regression at Spark scale."""
