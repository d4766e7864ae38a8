"""Building blocks for the format readers."""
