"""The command line."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from shrinkwise import __version__
from shrinkwise.cli.demo import demo
from shrinkwise.cli.shrink import apply, check, shrink
from shrinkwise.cli.theory import paper, risk
from shrinkwise.errors import ShrinkwiseError
from shrinkwise.summary import printable

app = App(
    name="shrinkwise",
    help="Shrink a table of noisy estimates and say how wrong the result still is.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for command in (shrink, apply, check, risk, paper, demo):
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ShrinkwiseError, CycloptsError, OSError) as error:
        print(f"shrinkwise: {printable(error)}", file=sys.stderr)
        return 2
    return 0
