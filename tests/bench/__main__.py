"""The benchmark's command line, and its tables."""

import os
import platform
import signal
import time
from collections import defaultdict
from functools import partial
from statistics import median

import click
import trio

from support.fake_provider import PROTOCOLS

from . import compared, growth, promised
from .daemons import Greenroom
from .peers import Codex, Opencode
from .stopwatch import Watched

TIMEOUT_S = 600
PARTS = {"compared": compared.WORKLOADS, "promised": promised.WORKLOADS, "growth": growth.WORKLOADS}
NAMES = [*PARTS, *(workload.__name__ for part in PARTS.values() for workload in part)]
_PROGRAM = click.Path(exists=True, dir_okay=False, executable=True, resolve_path=True)


@click.command(epilog=f"Names for --only: {', '.join(NAMES)}.")
@click.option("--only", metavar="NAME,…", help="Run only these parts or workloads.")
@click.option("--runs", type=click.IntRange(1), default=3, help="Of each comparison. [default: 3]")
@click.option("--opencode", type=_PROGRAM, help="The program of opencode 2, to compare with.")
@click.option("--codex", type=_PROGRAM, help="The native program of Codex, to compare with.")
@click.option("--cpu", is_flag=True, help="Judge growth by the daemon's CPU time, on Linux.")
def main(only, runs, opencode, codex, cpu):
    """Time real daemons against a model on loopback, and print Markdown tables.

    `compared` is the work that the peers are given too, `promised` has greenroom's own goals, and
    `growth` times every path at two sizes. The peers may try to reach the internet.
    """
    wanted = set(only.split(",") if only else PARTS)
    if unknown := wanted - set(NAMES):
        raise click.UsageError(f"There is no {min(unknown)!r}. Choose from {', '.join(NAMES)}.")
    chosen = {
        name: [workload for workload in part if {name, workload.__name__} & wanted]
        for name, part in PARTS.items()
    }
    peers = {"opencode": Opencode(opencode)} if opencode else {}
    peers |= {"Codex": Codex(codex)} if codex else {}
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # Leave no daemon.
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}.")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}. Lower figures are better.")
    began = time.monotonic()
    compare(chosen["compared"], runs, peers)
    check_promises(chosen["promised"])
    for workload in chosen["growth"]:
        sweep(workload, cpu)
    print(f"\nThat took {time.monotonic() - began:.0f} s.")


def compare(workloads, runs, peers):
    daemons = {"greenroom": Greenroom(), "over HTTP": Greenroom(over_http=True), **peers}
    if workloads:
        print_head(f"Median (range) of {runs} runs", *daemons, *["best peer ÷ ours"] * bool(peers))
    for workload in workloads:
        rows = defaultdict(lambda: defaultdict(list))
        for _ in range(runs):  # They take turns, so that a busy moment is no one's alone.
            for name, daemon in daemons.items():
                for row, figure in trio.run(measure, daemon, workload):
                    rows[row][name].append(figure)
        for row, figures in rows.items():
            theirs = [median(figures[name]) for name in peers if figures[name]]
            lead = f"{min(theirs) / median(figures['greenroom']):.1f}×" if theirs else "–"
            print_row(row, *(spread(figures[name]) for name in daemons), *[lead] * bool(peers))


def check_promises(workloads):
    if workloads:
        print_head("Median (range)", "greenroom", "goal")
    for workload in workloads:
        for row, figures, goal in trio.run(measure, Greenroom(), workload):
            print_row(row, spread(figures), goal)


def sweep(workload, by_cpu):
    """Print each piece of work at its usual size and at ten times that."""
    protocols = PROTOCOLS if workload is growth.protocols else ["chat"]
    usual, tenfold = {}, {}
    for protocol in protocols:
        daemon = Watched(protocol, by_cpu)
        for size, laps in trio.run(measure, daemon, partial(growth.at_both_sizes, workload)):
            (usual if size == growth.USUAL else tenfold).update(laps)
    rows, columns = (dict.fromkeys(keys) for keys in zip(*usual, strict=True))
    print_head(f"{workload.__name__}: ms at the usual size → tenfold", *columns, "longest stall")
    for row in rows:
        cells = (change(usual.get((row, way)), tenfold.get((row, way))) for way in columns)
        stalls = (
            max(lap.stall_ms for way in columns for lap in laps.get((row, way), ()))
            for laps in (usual, tenfold)
        )
        print_row(row, *cells, " → ".join(f"{stall:.0f}" for stall in stalls))


def change(usual, tenfold):
    if not usual:
        return "–"
    before, after = (median(lap.ms for lap in laps) for laps in (usual, tenfold))
    return f"{number(before)} → {number(after)} ({after / before:.1f}×)"


async def measure(daemon, workload):
    with trio.fail_after(TIMEOUT_S):
        async with daemon.running():
            return [row async for row in workload(daemon)]


def spread(figures):
    if len(figures) < 2:
        return number(figures[0]) if figures else "–"
    return f"{number(median(figures))} ({number(min(figures))}–{number(max(figures))})"


def number(value):
    return f"{value:,.{0 if value >= 20 else 1 if value >= 2 else 2}f}"


def print_head(*names):
    print()
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(prog_name="bin/bench")
