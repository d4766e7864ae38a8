"""The predictor interface and everything that runs it without torch."""
