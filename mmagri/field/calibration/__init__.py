"""Measure a camera with a printed board, and write the result to a rig file."""
