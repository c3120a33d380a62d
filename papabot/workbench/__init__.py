"""A prepared worktree: copies, setup, checks and snapshots."""
