"""Components of two-stage detectors."""
