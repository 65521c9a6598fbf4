"""Reconciles BeatSchedules."""
