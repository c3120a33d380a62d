"""This layer manages the worktrees in which agents and checks run."""
