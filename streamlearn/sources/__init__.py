"""Frames from files, folders, recordings and cameras."""
