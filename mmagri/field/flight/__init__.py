"""Geotagged drone images: their alignment, and the plants that they show."""
