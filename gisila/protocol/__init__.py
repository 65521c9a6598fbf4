"""What producers, workers and the store exchange: messages, ids, and the transitions that end a task. No I/O."""
