"""Errors, logging, progress, threads, optional imports and validation."""
