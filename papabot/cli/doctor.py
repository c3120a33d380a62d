"""`papabot doctor` tests the installation and the settings."""

from typing import Annotated

import typer

from papabot.cli.base import AsJson, open_board
from papabot.cli.output import Styled, print_json, say


def doctor(
    quick: Annotated[bool, typer.Option("--quick", help="Do not run the projects' setup and checks.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try git, the settings, the agents, and each project's setup and checks on its head. Exits 1 on a fault.

    Example: papabot doctor
    """
    from papabot.onboarding.doctor import examine

    findings = []
    for finding in examine(open_board(), quick=quick):
        findings.append(finding)
        if not as_json:
            style = {"ok": "green", "note": "yellow", "fault": "red"}[finding.level]
            say(Styled(f"{finding.level:6}", style), Styled(finding.subject, "bold"), f": {finding.text}")
    if as_json:
        print_json([finding._asdict() for finding in findings])
    raise typer.Exit(1 if any(finding.level == "fault" for finding in findings) else 0)
