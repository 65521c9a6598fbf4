"""The reconcilers. Each observes, decides, applies and reports, and may be run again at any time."""
