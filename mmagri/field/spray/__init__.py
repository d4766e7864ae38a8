"""Real-time spot spraying."""
