"""The exit status of a command or a job, with a plain message for an error that users can fix."""

import logging
from collections.abc import Callable

from paretovae.errors import ParetoVAEError

SIGINT_STATUS = 130  # as a shell reports Ctrl-C
log = logging.getLogger("paretovae")


def run_command(command: Callable[[], None]) -> int:
    """Call `command` with the package's log on stderr, and return the exit status."""
    logging.raiseExceptions = (
        False  # a full disk or a closed terminal must not mask the original error
    )
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    try:
        command()
    except (ParetoVAEError, OSError) as error:
        log.error("error: %s", error)
        return 1
    except KeyboardInterrupt:
        return SIGINT_STATUS
    except Exception:
        log.exception("unexpected error")
        return 1
    return 0
