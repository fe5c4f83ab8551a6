"""Riding out the minutes in which an object store does not answer. Arrow gives up after 6 s."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
OUTAGE_SECONDS = 600.0
LONGEST_PAUSE_SECONDS = 15.0
# Arrow raises a bare OSError for all of S3's answers, and names the kind only in the text.
PASSING = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE"
    r"|INTERNAL_FAILURE|UNKNOWN \(HTTP status (408|429|5\d\d)\))"
)


@dataclass(frozen=True)
class Retry:
    """How long one request is repeated. A refusal, such as a lack of rights, never is."""

    seconds: float = 0.0
    warn: Callable[[str], None] = lambda message: None

    def __call__(self, request: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + self.seconds, 0.0
        while True:
            try:
                return request()
            except OSError as error:
                if time.monotonic() >= deadline or not PASSING.search(str(error)):
                    raise
            if not pause:
                self.warn(outage_notice(self.seconds))
            pause = min(2 * pause or 1, LONGEST_PAUSE_SECONDS)
            time.sleep(pause * random.uniform(0.5, 1))


def outage_notice(seconds: float) -> str:
    return (
        f"The store failed at {time.strftime('%H:%M:%S')}, and will be tried for "
        f"{seconds / 60:.0f} minutes."
    )


NO_RETRY = Retry()
