"""Real servers, processes and clusters, for the tests and the benchmarks."""
