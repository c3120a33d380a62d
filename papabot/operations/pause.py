"""Stops and restarts the claiming of tasks."""

from papabot.board.board import Board


def pause(board: Board, project: str | None = None) -> None:
    """Start no more tasks in the project, or on the whole board."""
    board.prepare()
    board.pause(project and board.projects.choose(project))


def resume(board: Board, project: str | None = None) -> None:
    """End the project's pause. Without a project, end the board's and those of all projects and agents."""
    board.prepare()
    board.resume(project and board.projects.choose(project))
