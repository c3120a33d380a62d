"""What does a task: one small interface, a message in and a message out."""
