"""Loading tasks from the built-in benchmarks and from users' files."""
