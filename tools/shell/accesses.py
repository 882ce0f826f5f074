"""What must be authorised before a command runs."""

import os

from ...protocol.codec import JsonObject
from ..permissions.paths import path_accesses
from ..permissions.policy import Access, Policy
from ..place import Place
from .analysis.findings import Findings, Redirect, analyse
from .process import Launch


def accesses_of(launch: Launch, policy: Policy) -> list[Access]:
    """Return one access for all of the commands in a line, then those of its files. Blocks."""
    home = launch.env.get("HOME") or os.path.expanduser("~")
    findings = analyse(launch.command, shell=launch.shell, folder=str(launch.folder), home=home)
    metadata: JsonObject = {"command": launch.command, "workdir": str(launch.folder)}
    accesses = [_commands(launch.command, findings, metadata)]
    for redirect in findings.redirects:
        accesses += _redirect(redirect, policy.place, metadata)
    for path in filter(os.path.isfile, findings.shown):
        # An "always" for `cat README.md` must not come to cover `cat .env`.
        *outside, read = path_accesses(policy.place, "read", path, metadata)[1]
        accesses += [access for access in outside if policy.judge(access) == "deny"]
        if policy.judge(read) != "allow":
            accesses.append(read)
    return list({(access.action, access.resources): access for access in accesses}.values())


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
