"""Finds what a piece of work does to the tests and to the checks themselves, from trees alone."""

from papabot.landing.guard.guarded_tree import GuardedChanges, guarded_changes
from papabot.landing.guard.mechanical import mechanical_base
from papabot.landing.guard.removals import removed_tests

__all__ = ["GuardedChanges", "guarded_changes", "mechanical_base", "removed_tests"]
