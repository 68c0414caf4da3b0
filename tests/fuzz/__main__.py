"""The long form: python -m tests.fuzz TARGET. Each finding is printed and saved."""

import argparse
import itertools
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.fuzz.campaign import Campaign
from tests.fuzz.sandbox import Sandbox
from tests.fuzz.targets import TARGETS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hang-seconds", type=float, default=60)
    parser.add_argument(
        "--compile-seconds",
        type=float,
        default=2,
        help="CPU seconds that a graph's shaders may take, and half as many again for each kB",
    )
    parser.add_argument("--findings", type=Path, default=Path("build/findings"))
    arguments = parser.parse_args()
    deadline, found = time.monotonic() + arguments.seconds, 0
    with closing(Sandbox(arguments.hang_seconds, arguments.compile_seconds)) as sandbox:
        campaign = Campaign(arguments.target, arguments.seed, sandbox)
        for index in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            if finding := campaign.attempt(index):
                fault, data = finding
                path = arguments.findings / arguments.target / f"{arguments.seed}-{index}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                print(f"== {fault.kind}: {path}\n{fault.detail}", flush=True)
                found += 1
    print(f"{campaign.outcomes.total()} inputs, {found} findings: {dict(campaign.outcomes)}")
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
