"""Sizes WorkerPools. `measure`, `watcher`, `scale_in` and `terminated` do the I/O; the rest is arithmetic."""
