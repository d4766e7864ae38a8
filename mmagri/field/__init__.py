"""Spot spraying, stand counts and prescription maps."""
