"""Providers' and CLIs' errors are classified by their words, and unknown words cost no attempt."""

from datetime import UTC, datetime

import pytest

from papabot.agents.provider_errors import ErrorKind, classify
from papabot.core.message import Cause

NOW = datetime(2026, 12, 31, 22, 0, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Selected model is at capacity. Please try a different model.", ErrorKind.SERVER_ERROR),
        ("stream disconnected before completion: error sending request", ErrorKind.UNREACHABLE),
        ("request timed out", ErrorKind.UNREACHABLE),
        ("503 the authentication service is down", ErrorKind.SERVER_ERROR),
        ("Your workspace is out of credits.", ErrorKind.NO_CREDIT),
        ("You have reached your specified API usage limits.", ErrorKind.NO_CREDIT),
        ("Quota exceeded. Check your plan and billing details.", ErrorKind.NO_CREDIT),
        ("Check your plan and billing details.\nPlease retry in 1.2s.", ErrorKind.RATE_LIMITED),
        ("429 Please wait, or switch to another /auth method", ErrorKind.RATE_LIMITED),
        ("unexpected status 401 Unauthorized, url: http://127.0.0.1:429/v1", ErrorKind.REFUSED_LOGIN),
        ("The model `gpt-9` does not exist", ErrorKind.BAD_ARGUMENT),
        ("400 prompt is too long: 250000 tokens", ErrorKind.CONTEXT_OVERFLOW),
        ("Codex ran out of room in the model's context window.", ErrorKind.CONTEXT_OVERFLOW),
        ("FatalTurnLimitedError", ErrorKind.TURN_LIMIT),
        ("The moon is in the wrong phase.", ErrorKind.UNKNOWN),
    ],
)
def test_kinds(text, kind):
    assert classify(text).kind is kind


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Please retry in 1.2s.", 1.2),
        ("Try again in 2 hours 5 minutes.", 7500),
        ("Please try again in 250ms.", 0.25),
        ('"retryDelay": "34s"', 34),
        ("You've hit your limit · resets 11:30pm (UTC)", 5460),
        ("resets 3am (UTC)", 5 * 3600 + 60),
        ("resets 3am (Europe/Berlin)", 4 * 3600 + 60),
        ("resets Jan 2, 10pm (UTC)", 48 * 3600 + 60),
        ("resets 9:50pm (UTC)", None),
        ("resets 11pm (Nowhere/Land)", None),
        ("resets Feb 31, 1am (UTC)", None),
    ],
)
def test_reset_times(text, seconds):
    assert classify(text, NOW).retry_after == seconds


def test_who_pays_for_an_error():
    assert classify("words never seen before").failure("x").cause.pauses_agent
    assert classify("prompt is too long").failure("x").cause is Cause.FAILED
    assert classify("401").failure("x").cause is Cause.UNAVAILABLE
    assert classify("401").failure("x", answered=True).cause.pauses_agent
