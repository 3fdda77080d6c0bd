"""How long-running work reports to whoever started it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("dmlp")


class Reporter:
    """Sends messages to the `dmlp` logger and ignores progress. Subclass it to show either differently."""

    def note(self, message: str) -> None:
        logger.info(message)

    def warn(self, message: str) -> None:
        logger.warning(message)

    @contextmanager
    def task(self, name: str, total: float, unit: str = "", done: float = 0) -> Iterator[Callable[[float], None]]:
        """Yields a function to call with how much of `total` is done so far."""
        yield lambda done: None


class Silent(Reporter):
    """For every process but the first under torchrun."""

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass
