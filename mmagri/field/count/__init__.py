"""Stand counts."""
