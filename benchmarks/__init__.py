"""Gisila beside other task queues. docs/performance.md gives the method and the figures."""
