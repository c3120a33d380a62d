"""The models of the protocol hold, and stop holding when a safeguard is taken out. `make test-spin` runs this."""

import shutil
import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.spin


def verify(model, *definitions):
    shutil.copy(ROOT / f"protocol/{model}.pml", ".")
    subprocess.run(["spin", *(f"-D{name}" for name in definitions), "-a", f"{model}.pml"], check=True)
    subprocess.run(["cc", "-O1", "-DSAFETY", "-o", "pan", "pan.c"], check=True)
    return subprocess.run(["./pan", "-m100000"], capture_output=True, text=True).stdout


@pytest.mark.parametrize("variant", ["papabot", "papabot CHAIN", "landing", "landing SHARED"])
def test_the_promises_hold_in_every_state(variant, capfd):
    report = verify(*variant.split())
    assert "errors: 0" in report and "too small" not in report and "not completed" not in report, report
    with capfd.disabled():
        print("", variant, *(line for line in report.splitlines() if "states, stored" in line))


@pytest.mark.parametrize(
    ("variant", "assertion"),
    [
        ("papabot NO_FENCE", "owner"),
        ("papabot NO_RECORD", "allowed"),
        ("papabot NO_SWAP", "checked"),
        ("landing NO_FINGERPRINT", "parent"),
        ("landing NO_GUARD", "parent"),
        ("landing NO_SECOND_RUN", "violated (work"),
        ("landing NO_HEAD_CHECK", "violated (work"),
        ("landing SHARED NO_TURNS", "conflicts"),
    ],
)
def test_a_missing_safeguard_is_found(variant, assertion):
    (violation,) = (line for line in verify(*variant.split()).splitlines() if "assertion violated" in line)
    assert assertion in violation
