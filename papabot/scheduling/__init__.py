"""Which executor may start which task, and why a task waits. Nothing here reads a file or the clock."""
