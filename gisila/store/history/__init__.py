"""What has happened: events, recent runs and samples of each queue."""
