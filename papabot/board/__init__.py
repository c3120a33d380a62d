"""The only code that touches task files and threads."""
