"""Schedules, their positions, and the beats that fire them."""
