"""The rules, as pure functions over values. Nothing here reads a file or the clock."""
