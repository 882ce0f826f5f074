"""The rules that every agent starts from. The last one that matches wins."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from ...protocol.values import Effect, Rule
from ..place import Place
from .wildcards import literal

_HARMLESS = (
    "read",
    "edit",
    "glob",
    "grep",
    "question",
    "todowrite",
    "skill",
    "task",
    "job",
    "tool",
)

_SECRETS = (
    *("*.env", "*.env.*", "**/.envrc", "*.pem", "*.key", "*.p12", "*.pfx"),
    *("**/id_rsa", "**/id_dsa", "**/id_ecdsa", "**/id_ed25519", "**/.ssh/*", "**/.gnupg/*"),
    *("**/.netrc", "**/.npmrc", "**/.pypirc", "**/.pgpass", "**/.git-credentials"),
    *("**/.aws/credentials", "**/.kube/config", "**/.docker/config.json"),
)
_SAMPLES = ("*.env.example", "*.env.sample", "*.env.template")

# An edit to one of these can run code later, or change what an agent may do.
_CONTROLS = (
    *("**/.git/*", "**/greenroom.json*", "**/opencode.json*"),
    *("**/.greenroom/*", "**/.opencode/*", "**/.agents/*", "**/.claude/*"),
)


@functools.lru_cache(maxsize=256)
def default_rules(place: Place) -> tuple[Rule, ...]:
    home, files = place.home, ("read", "edit")
    own = dict.fromkeys((home.config, home.data, home.logs))
    shared = _everything_in((home.references, home.config / "skills", home.config / "skill"))
    nested = any(folder in place.project.parents for folder in own)
    holds_everything = Path(os.path.realpath(Path.home())).is_relative_to(place.project)
    return (
        Rule("*", "*", "ask"),
        *_rules(_HARMLESS, ["*"], "allow"),
        *_rules(files, _SECRETS, "ask"),
        *_rules(files, _SAMPLES, "allow"),
        *_rules(files, [] if nested else _everything_in(own), "ask"),
        *_rules(files, _own_files(place) if nested else [], "ask"),
        *_rules(("read", "external_directory"), shared, "allow"),
        *_rules(("read",), [f"{literal(str(home.tool_output))}/*/?*"], "allow"),
        *_rules(("edit",), ["*"] if holds_everything else _CONTROLS, "ask"),
    )


def _own_files(place: Place) -> list[str]:
    """Name greenroom's files one by one, for a project that is itself inside their folder."""
    home = place.home
    files = (home.config_file, home.server_file, home.database, home.log_file)
    return [f"{literal(str(file))}*" for file in files]


def _everything_in(folders: Iterable[Path]) -> list[str]:
    return [f"{literal(str(folder))}/*" for folder in folders]


def _rules(actions: Iterable[str], resources: Iterable[str], effect: Effect) -> list[Rule]:
    return [Rule(action, resource, effect) for action in actions for resource in resources]
