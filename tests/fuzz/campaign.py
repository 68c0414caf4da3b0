"""Many inputs for one target, and the smallest input for each fault that they meet."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field

from tests.fuzz.mutation import encode, places
from tests.fuzz.sandbox import Fault
from tests.fuzz.targets import TARGETS


def shrink(data, still_fails):
    """Drops members and items of a JSON input for as long as the fault stays."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return data
    for container, key in reversed(list(places(document))):
        before = container.copy()
        del container[key]
        if still_fails(encode(document)):
            data = encode(document)
        else:
            container.clear()
            container.update(before) if isinstance(before, dict) else container.extend(before)
    return data


@dataclass
class Campaign:
    target: str
    seed: int
    sandbox: object
    outcomes: Counter = field(default_factory=Counter)

    def attempt(self, index):
        """Tries one input. Gives the fault and a small input for it, if that fault is new."""
        data = TARGETS[self.target].make(random.Random(f"{self.seed}/{index}"))
        outcome = self.sandbox.check(self.target, data)
        is_fault = isinstance(outcome, Fault)
        self.outcomes[outcome.kind if is_fault else outcome] += 1
        if not is_fault:
            return None
        # These have many causes, and are slow to shrink.
        if outcome.kind in ("hang", "abort", "slow compile"):
            return outcome, data
        if self.outcomes[outcome.kind] > 1:
            return None
        return outcome, shrink(data, lambda smaller: self._kind(smaller) == outcome.kind)

    def _kind(self, data):
        return getattr(self.sandbox.check(self.target, data), "kind", None)
