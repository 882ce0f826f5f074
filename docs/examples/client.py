"""Ask the daemon about the current folder, and lend the model a function of this process.

Usage: python client.py "What is in this folder?"
"""

import sys

import trio

import greenroom
from greenroom import events


@greenroom.tool
def ticket(number: int) -> str:
    """Look up a ticket in our tracker."""
    return f"Ticket {number}: the export drops its last row."


def show_calls(event: events.Event) -> None:
    if isinstance(event.body, events.ToolCalled):
        print("calling", event.body.tool, file=sys.stderr)


async def main(prompt: str) -> None:
    async with greenroom.connect() as client:
        session = await client.create(".")
        await session.lend(ticket)
        print(await session.ask(prompt, on_event=show_calls))


try:
    trio.run(main, sys.argv[1])
except greenroom.GreenroomError as error:
    sys.exit(str(error))
