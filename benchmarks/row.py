"""One line of the benchmark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# Makes one blocking call, and returns the result's leaves in order.
PeerCall = Callable[[], Sequence[Any]]


@dataclass
class Row:
    model: Path
    inputs: list[np.ndarray]  # In leaf order.
    peer: str
    make_peer: Callable[[int], PeerCall]  # Takes the number of threads.
    flags: list[str] = field(default_factory=list)  # For graft compile.
