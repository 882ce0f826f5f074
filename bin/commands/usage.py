"""`greenroom usage`: what the sessions have cost."""

from collections import defaultdict
from collections.abc import Sequence

import attrs
import click

from ...actors.client.client import Client
from ...protocol import params as p
from ...protocol.ids import wall_clock_ms
from ...protocol.values import SessionInfo, Tokens
from ..output import dollars, print_json, print_table
from .common import connected, every_session, json_option

_DAY_MS = 86_400_000


@attrs.frozen
class Spending:
    name: str
    sessions: int
    tokens: Tokens
    cost: float

    @classmethod
    def of(cls, name: str, sessions: Sequence[SessionInfo]) -> "Spending":
        tokens = sum((info.tokens for info in sessions), Tokens())
        return cls(name, len(sessions), tokens, sum(info.cost for info in sessions))

    def row(self) -> tuple[str, ...]:
        tokens, cache = self.tokens, self.tokens.cache
        counts = self.sessions, tokens.input + cache.write, cache.read
        written = tokens.output + tokens.reasoning
        return (*(f"{count:,}" for count in (*counts, written)), dollars(self.cost), self.name)


@click.command()
@click.option("--by", type=click.Choice(["folder", "session"]), default="folder", show_default=True)
@click.option("--days", type=click.IntRange(1), help="Only sessions prompted in so many days.")
@json_option
@connected
async def usage(client: Client, by: str, days: int | None, as_json: bool) -> None:
    """Add up tokens and cost. A session's figures take in its subagents and summaries."""
    earliest_ms = wall_clock_ms() - days * _DAY_MS if days else 0
    groups = defaultdict[str, list[SessionInfo]](list)
    for archived in (False, True):
        listing = p.ListSessions(1000, roots=True, archived=archived)
        for info in await every_session(client, listing):
            if info.time.updated >= earliest_ms:
                groups[info.id if by == "session" else info.location.directory].append(info)
    rows = sorted((Spending.of(*group) for group in groups.items()), key=lambda row: -row.cost)
    total = Spending.of("total", [info for group in groups.values() for info in group])
    if as_json:
        print_json({"rows": rows, "total": total})
    else:
        headings = ("SESSIONS", "INPUT", "CACHED", "OUTPUT", "COST", by.upper())
        print_table(headings, (spending.row() for spending in (*rows, total)))
