"""Checks on a whole dataset."""
