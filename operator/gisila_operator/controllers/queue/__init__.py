"""Reconciles GisilaQueues."""
