"""Prescription maps."""
