"""The operating system: durable files, locks and supervised children."""
