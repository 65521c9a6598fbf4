"""Reconciles WorkerPools."""
