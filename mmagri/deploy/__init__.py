"""Export, and verification of an export against its checkpoint."""
