"""This folder is put on the PYTHONPATH of the commands in a worktree, for the one module in it."""
