"""What a workspace holds besides its tasks: paths, projects, roles, executors, pauses and spending."""
