"""Plots, the report and the dashboard."""
