"""One controller for each kind. Each observes, decides, applies and reports, and may run again at any time."""
