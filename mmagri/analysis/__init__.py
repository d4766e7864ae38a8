"""Model analysis: complexity, latency, heat maps and errors."""
