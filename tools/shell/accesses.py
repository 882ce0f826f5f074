"""What must be authorised before a command runs."""

import os

from ...protocol.codec import JsonObject
from ..permissions.paths import path_accesses
from ..permissions.policy import Access
from ..place import Place
from .analysis.findings import Findings, Redirect, analyse
from .process import Launch


def accesses_of(launch: Launch, place: Place) -> list[Access]:
    """Return one access for all of the commands in a line, then those of its redirects. Blocks."""
    home = launch.env.get("HOME") or os.path.expanduser("~")
    findings = analyse(launch.command, shell=launch.shell, folder=str(launch.folder), home=home)
    metadata: JsonObject = {"command": launch.command, "workdir": str(launch.folder)}
    accesses = [_commands(launch.command, findings, metadata)]
    for redirect in findings.redirects:
        for access in _redirect(redirect, place, metadata):
            if access not in accesses:
                accesses.append(access)
    return accesses


def _commands(line: str, findings: Findings, metadata: JsonObject) -> Access:
    commands = findings.commands
    resources = [command.text for command in commands]
    uncertain = {command.text: command.known for command in commands if command.known is not None}
    save = dict.fromkeys(command.save for command in commands if command.save)
    if not findings.complete:
        uncertain[line] = ""
        save.clear()
    if not findings.complete or not commands:
        resources.append(line)
    return Access("bash", tuple(dict.fromkeys(resources)), tuple(save), metadata, uncertain)


def _redirect(redirect: Redirect, place: Place, metadata: JsonObject) -> tuple[Access, ...]:
    if redirect.certain:
        return path_accesses(place, redirect.action, redirect.path, metadata)[1]
    return tuple(
        Access(action, (redirect.path,), (), metadata, {redirect.path: ""})
        for action in ("external_directory", redirect.action)
    )
