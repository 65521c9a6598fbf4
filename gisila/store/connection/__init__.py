"""Reaching Redis: addresses, connections, resends and what a fault means."""
