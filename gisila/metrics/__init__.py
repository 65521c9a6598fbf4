"""Prometheus metrics. They are read from plain counters at each scrape, and the first scrape imports the client."""
