"""The worktrees in which agents and checks run."""
