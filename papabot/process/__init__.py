"""This layer talks to the operating system: durable files, locks and supervised child processes."""
