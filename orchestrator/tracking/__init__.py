"""Logging to MLflow. Only the command logs, from the records that workers put in the storage."""
