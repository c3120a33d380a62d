"""The model of the protocol holds, and stops holding when a safeguard is taken out. `make test-spin` runs this."""

import shutil
import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.spin


def verify(*definitions):
    shutil.copy(ROOT / "protocol/papabot.pml", ".")
    subprocess.run(["spin", *(f"-D{name}" for name in definitions), "-a", "papabot.pml"], check=True)
    subprocess.run(["cc", "-O1", "-DSAFETY", "-o", "pan", "pan.c"], check=True)
    return subprocess.run(["./pan", "-m100000"], capture_output=True, text=True).stdout


@pytest.mark.parametrize("definitions", [(), ("CHAIN",)])
def test_the_promises_hold_in_every_state(definitions, capfd):
    report = verify(*definitions)
    assert "errors: 0" in report and "too small" not in report and "not completed" not in report, report
    with capfd.disabled():
        print("", *definitions, *(line for line in report.splitlines() if "states, stored" in line))


@pytest.mark.parametrize(
    ("missing", "assertion"), [("NO_FENCE", "owner"), ("NO_RECORD", "allowed"), ("NO_SWAP", "checked")]
)
def test_a_missing_safeguard_is_found(missing, assertion):
    (violation,) = (line for line in verify(missing).splitlines() if "assertion violated" in line)
    assert assertion in violation
