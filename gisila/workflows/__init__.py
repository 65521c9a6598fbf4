"""Chains, groups and chords, and the handle on one that was sent."""
