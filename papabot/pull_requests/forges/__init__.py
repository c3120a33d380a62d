"""Talks to GitHub, GitLab and Gitea through one interface."""
