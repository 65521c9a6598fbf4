"""Reconciles WorkerPools: size.py decides how many pods a pool has, and remove_pods.py takes pods away."""
