"""When periodic tasks are due: the forms of a schedule, cron, time zones and entries. No I/O."""
