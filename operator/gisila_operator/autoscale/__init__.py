"""Sizes WorkerPools. measure.py and watcher.py read Redis, the rest is arithmetic, and controllers/pool/ acts on it."""
