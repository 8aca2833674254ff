"""`shrinkwise demo`."""

import sys

from shrinkwise.report.batters import print_batters


def demo() -> None:
    """Shrink Efron and Morris's 18 batters, and check the loss against the rest of the season."""
    print_batters(sys.stdout)
