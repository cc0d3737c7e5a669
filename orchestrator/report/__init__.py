"""The HTML report, and tables and figures for papers, made from a workspace's jobs and records."""
