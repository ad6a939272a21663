"""The demo does what its captions say."""

import re
import subprocess

from bench import ROOT


def test_demo() -> None:
    printed = subprocess.check_output(ROOT / "examples/digits/demo.sh", text=True)
    cold, retrained, swapped = map(int, re.findall(r"(\d+) compiled", printed))
    assert cold > 1
    assert (retrained, swapped) == (0, 1)

    readings = re.findall(r"(\d) \( *([\d.]+)%\)", printed)
    assert "".join(digit for digit, _ in readings) == "314159" * 3
    assert readings[:6] != readings[6:12], "the program did not pick up the new weights"
