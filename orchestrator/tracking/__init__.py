"""MLflow, written to by the command alone, from the records that streams leave in the storage."""
