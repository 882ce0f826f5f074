"""What an editor's pickers offer for a session: agents as modes, models, and slash commands."""

import os

import attrs

from ...actors.client.client import Client
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.codec import JsonObject
from ...protocol.values import SessionInfo


@attrs.frozen
class Picker:
    """`options` maps each name to a description."""

    id: str
    current: str
    options: dict[str, str | None]

    def listed(self, key: str) -> list[JsonObject]:
        return [{key: n, "name": n, "description": about} for n, about in self.options.items()]

    def as_option(self) -> JsonObject:
        naming = {"id": self.id, "category": self.id, "name": self.id.title(), "type": "select"}
        return {**naming, "currentValue": self.current, "options": self.listed("value")}


async def modes(client: Client, info: SessionInfo) -> Picker:
    agents = (await client.call(ops.AGENTS, p.InLocation(location=info.location))).data
    options = {a.id: a.description for a in agents if a.mode != "subagent" and not a.hidden}
    return Picker("mode", info.agent or agents[0].id, options)


async def models(client: Client, info: SessionInfo) -> Picker:
    listing = p.ListModels(dict(os.environ), location=info.location)
    usable = {f"{m.provider_id}/{m.id}": m for m in (await client.call(ops.MODELS, listing)).data}
    default = next((name for name, model in usable.items() if model.default), "")
    current = str(info.model or default)
    options: dict[str, str | None] = {current: None} if current else {}
    return Picker("model", current, options | {name: m.name for name, m in usable.items()})


async def pickers(client: Client, info: SessionInfo) -> JsonObject:
    """Editors that know `configOptions` use those, and the others `modes`."""
    mode, model = await modes(client, info), await models(client, info)
    return {
        "modes": {"currentModeId": mode.current, "availableModes": mode.listed("id")},
        "configOptions": [picker.as_option() for picker in (mode, model) if picker.current],
    }


async def commands(client: Client, info: SessionInfo) -> dict[str, str]:
    found = (await client.call(ops.COMMANDS, p.InLocation(location=info.location))).data
    return {command.name: command.description or "" for command in found}
