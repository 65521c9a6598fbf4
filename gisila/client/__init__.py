"""The producer's side: building, sending and awaiting tasks."""
