"""Learners and controls to compare with."""
