"""From pixels to ground coordinates."""
