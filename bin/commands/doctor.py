"""`greenroom doctor`: what is wrong with the set-up or the database, and what to do about it."""

import os
from typing import Literal

import attrs
import click

from ...actors.client.client import Client
from ...actors.client.launch import is_held
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.errors import GreenroomError
from ...protocol.home import Home
from ...protocol.version import VERSION
from ...store import doctor as store
from ...tools.search.ripgrep import ripgrep_path
from ..output import Colour, print_json, say
from .common import connected, here, json_option
from .project import NO_MODELS

State = Literal["ok", "note", "fault"]
_COLOURS: dict[State, Colour | None] = {"ok": None, "note": "yellow", "fault": "red"}


@attrs.frozen
class Finding:
    state: State
    subject: str
    message: str


@click.command()
@click.option("--rebuild", is_flag=True, help="Only rebuild the database's tables from its log.")
@json_option
def doctor(rebuild: bool, as_json: bool) -> None:
    """Check the database, the daemon, and this folder's config, model and MCP servers.

    Every table is compared with a fresh replay of the event log. Exits with 1 on a fault.
    """
    home = Home.find(os.environ)
    if rebuild:
        return _rebuild(home)
    findings = [_ripgrep(), *_database(home)]
    # Starting a daemon on a faulty database would only be in the way of a rebuild.
    if not _has_fault(findings):
        try:
            findings += connected(_through_the_daemon)(home)
        except GreenroomError as error:
            findings.append(Finding("fault", "daemon", error.message))
    if as_json:
        print_json(findings)
    else:
        for found in findings:
            say(f"{found.state:<5}  {found.subject:<8}  {found.message}", _COLOURS[found.state])
    raise click.exceptions.Exit(int(_has_fault(findings)))


def _has_fault(findings: list[Finding]) -> bool:
    return any(finding.state == "fault" for finding in findings)


def _rebuild(home: Home) -> None:
    from ...actors.daemon import home_lock

    if not home.database.exists():
        raise click.ClickException(f"There is no database at {home.database}.")
    if is_held(home):
        raise click.ClickException("The daemon is using the database. Run `greenroom stop` first.")
    with home_lock(home):
        store.rebuild(home.database)
    say("Rebuilt. The database agrees with its log.")


def _ripgrep() -> Finding:
    try:
        return Finding("ok", "ripgrep", ripgrep_path())
    except GreenroomError as error:
        return Finding("fault", "ripgrep", error.message)


def _database(home: Home) -> list[Finding]:
    if not home.database.exists():
        return [Finding("ok", "database", f"There is none yet. It will be {home.database}.")]
    problems = store.check(home.database)
    if not problems:
        return [Finding("ok", "database", f"{home.database} agrees with its log.")]
    advice = "If only tables differ: `greenroom stop`, then `greenroom doctor --rebuild`."
    faults = [Finding("fault", "database", problem) for problem in problems]
    return [*faults, Finding("note", "database", advice)]


async def _through_the_daemon(client: Client, home: Home) -> list[Finding]:
    daemon = (await client.call(ops.INSPECT, p.Nothing())).data
    about = f"Version {daemon.version}, pid {daemon.pid}. Its log is {home.log_file}."
    findings = [Finding("ok" if daemon.version == VERSION else "note", "daemon", about)]
    try:
        findings += await _project(client, home)
    except GreenroomError as error:
        findings.append(Finding("fault", "config", error.message))
    return findings


async def _project(client: Client, home: Home) -> list[Finding]:
    location = here()
    models = (await client.call(ops.MODELS, p.ListModels(dict(os.environ), location=location))).data
    trust = (await client.call(ops.TRUST, p.Trust(location=location))).data
    servers = (await client.call(ops.MCP, p.InLocation(location=location))).data

    findings = [Finding("ok", "config", f"It can be read. Yours is {home.config_file}.")]
    if trust.guarded and not trust.trusted:
        inert = "Part of this project's config has no effect until `greenroom trust`."
        findings.append(Finding("note", "config", inert))
    if default := next((model for model in models if model.default), None):
        findings.append(
            Finding("ok", "model", f"{default.provider_id}/{default.id} is the default.")
        )
    elif models:
        findings.append(Finding("note", "model", "There is no default. Name one with --model."))
    else:
        findings.append(Finding("fault", "model", NO_MODELS))
    for server in servers:
        states: dict[str, State] = {"connected": "ok", "failed": "fault"}
        about = f"{server.name}: {server.status}. {server.error or ''}".rstrip()
        findings.append(Finding(states.get(server.status, "note"), "mcp", about))
    return findings
