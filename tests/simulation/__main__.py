"""Run the simulation: `bin/simulate 0:20000`, or one seed with its trace."""

import argparse
import gc
import re
import sys
import time
import traceback
from collections import Counter

from greenroom.actors.kit.supervisor import first_leaf
from support.invariants import kind_of

from .bugs import BUGS, first_catch
from .scenario import open_simulator
from .world import EPOCH_MS


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def cause(report):
    return re.sub(r"/\S+/", "", repr(first_leaf(report.failure)))[:200]


def show(report):
    """Print what the outside world saw and what the log holds, by time."""
    lines = [(at_s, " ".join(map(str, what))) for at_s, *what in report.trace]
    for session_id, events in report.logs.items():
        for seq, event in enumerate(events):
            data = dict(event["data"])
            at_s = (data.pop("timestamp") - EPOCH_MS) / 1000
            data.pop("sessionID")
            lines.append((at_s, f"    {session_id[:16]} #{seq} {kind_of(event)} {data}"))
    for at_s, line in sorted(lines, key=lambda line: round(line[0], 3)):
        print(f"{at_s:9.3f} {line:.200}")
    if report.failure:
        traceback.print_exception(report.failure, file=sys.stdout)
    print("fingerprint", report.fingerprint)


def run_seeds(simulate, seeds):
    tally, failures = Counter(), 0
    for report in map(simulate, seeds):
        tally += report.tally
        if report.failure:
            failures += 1
            print(f"seed {report.seed}: {cause(report)}", flush=True)
    print("".join(f"{count:10,} {what}\n" for what, count in sorted(tally.items())), end="")
    print(f"{failures} of {len(seeds):,} seeds failed, in {time.process_time():.0f} s of CPU")
    return not failures


def plant_bugs(simulate, seeds):
    caught = 0
    for bug in BUGS:
        report = first_catch(simulate, bug, seeds)
        found = f"seed {report.seed}: {cause(report)}" if report else "MISSED"
        print(f"{bug.name}\n    {found}", flush=True)
        caught += bool(report)
    print(f"{caught} of {len(BUGS)} bugs were caught")
    return caught == len(BUGS)


def main():
    parser = argparse.ArgumentParser("bin/simulate", description=__doc__)
    parser.add_argument("seeds", type=seed_range, help="SEED, or FIRST:END")
    parser.add_argument("--bugs", action="store_true", help="plant each bug, and look for it")
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)  # A seed's garbage is mostly freed without the collector.
    with open_simulator() as simulate:
        if options.bugs:
            return plant_bugs(simulate, options.seeds)
        if len(options.seeds) > 1:
            return run_seeds(simulate, options.seeds)
        show(report := simulate(options.seeds[0]))
        return not report.failure


if __name__ == "__main__":
    sys.exit(not main())
