"""What a section of the comparison declares, and what its measurements share."""

import contextlib
import time
from dataclasses import dataclass
from typing import Callable, Optional


@dataclass(frozen=True)
class Row:
    name: str  # in JSON
    label: str  # may name a setting, as {keys}
    unit: str  # one of report.UNITS
    at_least: Optional[float] = None
    at_most: Optional[float] = None


@dataclass(frozen=True)
class Section:
    name: str
    title: str  # neighbours with the same title share a table
    systems: tuple
    # Given a system's class and the settings, plays one round and yields (row name, figure).
    measure: Callable
    rows: tuple
    notes: tuple = ()  # on the method, and on where the systems' work differs
    # Ringside's targets are then for its ratio to this system, in the same round.
    baseline: Optional[type] = None


@contextlib.contextmanager
def started(system):
    with system:
        system.start_up()
        yield system


def seconds_of(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began
