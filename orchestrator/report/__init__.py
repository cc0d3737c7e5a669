"""One HTML page, and tables to take away, made from a workspace's jobs and records."""
