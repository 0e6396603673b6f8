"""Scenario runs and sweeps."""
