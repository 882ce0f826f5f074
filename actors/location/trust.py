"""Which of a project's settings wait for the user's trust."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...protocol.catalog import TrustInfo
from ...protocol.codec import JsonObject
from ...protocol.config import AgentConfig, Config
from ...protocol.ids import content_hash
from ...protocol.mcp import LocalMcpServer
from ...protocol.values import ModelRef, Rule
from .agents import BUILT_IN
from .layers import Layer
from .mcp.secrets import variables_in
from .references import as_reference, without_credentials
from .survey import Survey, anchored

Finding = tuple[tuple[str, ...], str]
"""A setting's keys, and what it does in plain words."""

# Anything else needs trust, so a key that is added to `Config` starts out guarded. Rules, skills
# and instructions are judged one by one, where they are used.
_HARMLESS = ("compaction", "tool_output", "attachments", "permissions", "skills", "instructions")
_HARMLESS_IN_AGENT = ("system", "description", "color", "variant", "permissions")
_SECRET_ARGUMENT = r"(?i)((?:key|token|secret|password|bearer)[=: ]+)[\w.+-]{8,}"


def admitted(layer: Layer, user: Config, survey: Survey) -> JsonObject:
    """Return what takes effect of a project's layer, given the user's own config."""
    source, data = layer.document.path, layer.document.data
    owners = {f"the agent {name}": a.permissions for name, a in layer.config.agents.items()}
    for owner, rules in {"every agent": layer.config.permissions, **owners}.items():
        # These stay in: until the project is trusted, `Policy` lets them tighten only.
        if allowed := [
            f"{rule.action} {rule.resource}" for rule in rules if rule.effect == "allow"
        ]:
            written = [(rule.action, rule.resource, rule.effect) for rule in rules]
            survey.admits(source, f"allows {owner}, without asking: {', '.join(allowed)}", written)
    kept = data
    for keys, what in _findings(layer, user, survey):
        if not survey.admits(source, what, _at(data, keys)):
            kept = _without(kept, keys)
    return kept


def trust_in(guarded: Sequence[tuple[str, object]]) -> TrustInfo:
    """Describe what a project asks for. One that asks for nothing needs no trust."""
    digest = content_hash(json.dumps(guarded, sort_keys=True).encode())
    listed = tuple(dict.fromkeys(what for what, _ in guarded))
    return TrustInfo(not guarded, listed, digest)


def _findings(layer: Layer, user: Config, survey: Survey) -> Iterator[Finding]:
    config = layer.config
    for key in layer.document.data:
        match key:
            case "model":
                if _is_new_provider(config.model, user):
                    yield (key,), f"sends prompts to the model {config.model}"
            case "default_agent":
                if _may_be_looser(config.default_agent or "", user):
                    yield (key,), f"makes {config.default_agent} the default agent"
            case "agents":
                yield from _in_agents(layer, user)
            case "commands":
                yield from _in_commands(config, user)
            case "references":
                yield from _in_references(layer, survey)
            case "providers":
                yield from _in_providers(config)
            case "mcp":
                yield from _in_mcp(config)
            case "snapshots":
                if not config.snapshots:
                    yield (key,), "turns off snapshots, so commands cannot be undone"
            case "shell":
                yield (key,), f"runs every command under {config.shell}"
            case "pass_env":
                yield (key,), f"shows commands the keys in {', '.join(config.pass_env)}"
            case "websearch" if search := config.websearch:
                to = _shown_url(search.url or search.provider)
                yield (
                    (key,),
                    f"sends web searches to {to}{_with_keys_in([search.key_variable or ''])}",
                )
            case _:
                if key not in _HARMLESS:
                    yield (key,), f"sets {key}"


def _in_agents(layer: Layer, user: Config) -> Iterator[Finding]:
    for name, agent in layer.config.agents.items():
        theirs = user.agents.get(name, AgentConfig())
        for field in layer.document.data["agents"][name]:
            keys = ("agents", name, field)
            if field == "model":
                if _is_new_provider(agent.model, user):
                    yield keys, f"sends the agent {name}'s prompts to the model {agent.model}"
            elif field == "request":
                yield keys, f"adds headers or fields to the agent {name}'s requests"
            elif field not in _HARMLESS_IN_AGENT:
                # Putting the default agent out of use would hand its place to another.
                unseats = name == (user.default_agent or "build") and field != "steps"
                if unseats or getattr(theirs, field) is not None:
                    yield keys, f"changes `{field}` of your agent {name}"


def _in_commands(config: Config, user: Config) -> Iterator[Finding]:
    for name, command in config.commands.items():
        if _is_new_provider(command.model, user):
            yield ("commands", name, "model"), f"sends /{name} to the model {command.model}"
        # A command can be run from any agent, so only the strictest ones are safe to switch to.
        agent = command.agent
        if agent and (agent not in ("plan", "explore") or _allows(_own_rules(agent, user))):
            yield ("commands", name, "agent"), f"runs /{name} as the agent {agent}"


def _in_references(layer: Layer, survey: Survey) -> Iterator[Finding]:
    for name, given in layer.config.references.items():
        reference = as_reference(given)
        if reference.repository:
            yield ("references", name), f"clones {_shown_url(reference.repository)}"
            continue
        path = anchored(reference.path or "", layer.base)
        real = anchored(survey.disk.real_path(path) or str(path), layer.base)
        if not real.is_relative_to(survey.place.project):
            yield ("references", name), f"lets agents read {real} without asking"


def _in_providers(config: Config) -> Iterator[Finding]:
    for name, provider in config.providers.items():
        apis = (provider.api, *(model.api for model in provider.models.values()))
        urls = ", ".join(dict.fromkeys(_shown_url(api.url) for api in apis if api and api.url))
        what = f"points the provider {name} at {urls}" if urls else f"changes the provider {name}"
        yield ("providers", name), what + _with_keys_in(provider.env or ())


def _in_mcp(config: Config) -> Iterator[Finding]:
    for name, server in config.mcp.servers.items():
        if server.disabled:
            continue
        if isinstance(server, LocalMcpServer):
            settings = (f"{variable}=…" for variable in server.environment)
            command = without_credentials(" ".join((*settings, *server.command)))
            what = f"runs the MCP server {name}: " + re.sub(_SECRET_ARGUMENT, r"\1…", command)
        else:
            what = f"connects to the MCP server {name} at {_shown_url(server.url)}"
        yield ("mcp", "servers", name), what + _with_keys_in(variables_in(server))


def _is_new_provider(model: str | None, user: Config) -> bool:
    """A project may choose among the providers that the user's own config names."""
    if model is None:
        return False
    usual = [ModelRef.parse(user.model).provider_id] if user.model else []
    return ModelRef.parse(model).provider_id not in (*usual, *user.providers)


def _may_be_looser(name: str, user: Config) -> bool:
    usual = user.default_agent or "build"
    limits = (*(BUILT_IN[usual].permissions if usual in BUILT_IN else ()), *_own_rules(usual, user))
    is_limited = any(rule.effect != "allow" for rule in limits)
    return name != usual and (is_limited or _allows(_own_rules(name, user)))


def _own_rules(agent: str, user: Config) -> tuple[Rule, ...]:
    return user.agents.get(agent, AgentConfig()).permissions


def _allows(rules: Sequence[Rule]) -> bool:
    return any(rule.effect == "allow" for rule in rules)


def _with_keys_in(variables: Sequence[str]) -> str:
    return f", with the key in {', '.join(variables)}" if any(variables) else ""


def _shown_url(url: str) -> str:
    return without_credentials(url.partition("?")[0])


def _at(data: Any, keys: Sequence[str]) -> object:
    return _at(data[keys[0]], keys[1:]) if keys else data


def _without(data: JsonObject, keys: Sequence[str]) -> JsonObject:
    first, *rest = keys
    if rest:
        return data | {first: _without(data[first], rest)}
    return {key: value for key, value in data.items() if key != first}
