"""The `whalebench` command: arguments in, one call, result out.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import errno
import io
import os
import sys
import warnings

from .._utils.console import say
from .._utils.parallel import cores
from ..errors import InputError, InputWarning
from . import benchmarking, data, detecting, reviewing  # noqa: F401 (they add their commands)
from .command import BAD_INPUT, app

_NO_GLYPH = "The font of the figures lacks some letters of a name. Tables are not affected."


def main(args: list[str] | None = None) -> None:
    """Run the command line. Bad input ends in one message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a letter of a label
        sys.stdout.reconfigure(errors="backslashreplace")
    shown = set()

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        """Show each warning once, without the line of code that issued it."""
        text = _NO_GLYPH if str(message).startswith("Glyph ") else str(message)
        if text not in shown:
            shown.add(text)
            say(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = show_warning
        try:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", str(cores()))  # before numpy starts
            app(args, prog_name="whalebench")
        except InputError as error:
            say(f"error: {error}")
            raise SystemExit(BAD_INPUT) from None
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            say(f"error: {cause}{' Make room, and run the command again.' * is_full}")
            raise SystemExit(BAD_INPUT) from None
