"""Run the kernel inside this process, with a tool and a context source of its own.

The model is scripted, so this needs no key. Leave out `model=` to use a real one.
"""

from typing import Annotated

import attrs
import trio

import greenroom

STOCK = {"bolts": 140, "nuts": 3}


@greenroom.tool
async def stock(item: Annotated[str, "A plural, such as bolts"]) -> int:
    """Count how many of an item are in the warehouse."""
    return STOCK[item]


@attrs.frozen
class Order:
    item: str
    amount: int


async def main() -> None:
    policy = greenroom.ContextSource("shop/policy", lambda _: "Keep 100 of each item in stock.")
    model = greenroom.ScriptedModel(
        greenroom.Use("stock", {"item": "nuts"}),
        '{"item": "nuts", "amount": 97}',
    )
    async with greenroom.embed(tools=[stock], sources=[policy], model=model) as client:
        session = await client.create(".")
        print(await session.ask("Do we need to order nuts?", schema=Order))


trio.run(main)
