"""What workers keep in Redis: leases, claims and the tasks that they know."""
