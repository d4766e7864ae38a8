"""The evaluator: metrics, matching, error types, significance tests, corruptions and prediction files."""
