"""A task's record, from its call to its result or dead letter."""
