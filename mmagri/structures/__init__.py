"""The data types that the other packages exchange."""
