"""Tasks, their states and their lifecycle, as pure functions. Nothing here reads a file or the clock."""
