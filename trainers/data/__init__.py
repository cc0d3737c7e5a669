"""Tasks and where they come from: the benchmarks and users' files."""
