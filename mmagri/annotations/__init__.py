"""Reading, validating, splitting and converting annotated datasets."""
