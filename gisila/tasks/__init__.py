"""What a task is: its definition, arguments, context, hooks, queue and limits. No I/O."""
