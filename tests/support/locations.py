"""A project and a home folder on disk, seen through the location actor."""

import contextlib
import json

import attrs
import trio

from greenroom.actors.location import context
from greenroom.actors.location.actor import Locations
from greenroom.actors.runtime import Runtime
from greenroom.protocol.errors import SetupError
from greenroom.protocol.home import Home
from greenroom.protocol.model import Text, ToolUse, UserTurn
from greenroom.tools.permissions.policy import Access, Policy


def save(folder, files):
    """Write files from text, from bytes, or from data as JSON. None deletes one."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
            continue
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def rule(action, resource, effect):
    return {"action": action, "resource": resource, "effect": effect}


def local_server(*command):
    return {"mcp": {"servers": {"s": {"type": "local", "command": command}}}}


class Ledger(dict):
    """The live process groups, with their start times."""

    async def remember(self, pgid, started):
        self[pgid] = started

    def forget(self, pgid):
        self.pop(pgid, None)


@attrs.frozen
class Site:
    home: Home
    project: object
    locations: Locations
    digests: set

    def user(self, **config):
        save(self.home.config, {"greenroom.json": config})

    def config(self, **config):
        self.save({"greenroom.json": config})

    def save(self, files):
        save(self.project, files)

    async def setup(self, folder=""):
        return await self.locations.setup(str(self.project / folder), for_step=False)

    async def trust(self):
        self.digests.add((await self.setup()).trust.digest)
        return await self.setup()

    async def error(self):
        """Return why the location does not load, with paths relative to the project."""
        try:
            await self.setup()
        except SetupError as error:
            return self.short(error.message)
        raise AssertionError("It loaded.")

    async def notices(self):
        return [self.short(notice) for notice in (await self.setup()).notices]

    def short(self, text):
        return text.replace(f"{self.project}/", "")

    async def judge(self, action, resource, agent=None):
        setup = await self.setup()
        return Policy(setup.place, setup.agent(agent).rules).judge(Access(action, (str(resource),)))

    async def readings(self, folder="", visited=(), now_ms=0, extra=()):
        setup = await self.setup(folder)
        agent, folders = setup.agent(None), frozenset(self.project / name for name in visited)
        scope = context.Scope(setup, agent, Policy(setup.place, agent.rules), folders, now_ms)
        return context.read_context(scope, extra)

    async def baseline(self, *arguments, **options):
        return context.baseline(await self.readings(*arguments, **options), {})


@contextlib.asynccontextmanager
async def open_site(home, project, runtime=None):
    (project / ".git").mkdir(exist_ok=True)
    digests, crashes = set(), []
    async with trio.open_nursery() as nursery:
        locations = Locations(
            nursery, home, runtime or Runtime(), Ledger(), lambda _: digests, crashes.append
        )
        yield Site(home, project, locations, digests)
        nursery.cancel_scope.cancel()
    assert not crashes


def system_of(request):
    return "\n\n".join(request.system)


def tools_of(request):
    return [spec.name for spec in request.tools]


def told(request):
    """Return each text on the user's side of a model request."""
    turns = (turn for turn in request.messages if isinstance(turn, UserTurn))
    return [part.text for turn in turns for part in turn.parts if isinstance(part, Text)]


def results_of(request):
    """Return the text of each tool result in a model request."""
    parts = (part for turn in request.messages for part in turn.parts)
    return [part.result[0].text for part in parts if isinstance(part, ToolUse)]
