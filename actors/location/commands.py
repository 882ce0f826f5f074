"""Prompt templates that the user runs by name."""

import re

from ...protocol.catalog import CommandInfo
from ...protocol.config import CommandConfig, Config
from . import prompts
from .agents import model_of

_PLACEHOLDER = r"\$(ARGUMENTS\b|[1-9]\d?(?!\d))"
_WORD = r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""


def build_commands(config: Config) -> dict[str, CommandInfo]:
    built_in = {
        "init": CommandConfig(prompts.INIT, "Write or improve the project's AGENTS.md"),
        "review": CommandConfig(prompts.REVIEW, "Review uncommitted work, a commit or a branch"),
    }
    return {
        name: CommandInfo(
            name,
            given.template,
            given.description,
            given.agent,
            model_of(given.model, given.variant),
            given.subtask,
        )
        for name, given in (built_in | config.commands).items()
    }


def expand(command: CommandInfo, arguments: str) -> str:
    """Fill in a template, in one pass, so that nothing in the arguments is itself expanded.

    No argument is lost: without `$ARGUMENTS`, the highest `$N` also takes the words after it, and
    a template with no placeholder has the arguments added below it.
    """
    arguments = arguments.strip()
    names = re.findall(_PLACEHOLDER, command.template)
    if not names:
        return f"{command.template}\n\n{arguments}".strip()
    words = list(re.finditer(_WORD, arguments))
    last = None if "ARGUMENTS" in names else max(map(int, names))

    def value(found: re.Match[str]) -> str:
        if found[1] == "ARGUMENTS":
            return arguments
        number = int(found[1])
        if number > len(words):
            return ""
        word = words[number - 1]
        takes_rest = number == last and number < len(words)
        return arguments[word.start() :] if takes_rest else "".join(word.groups(""))

    return re.sub(_PLACEHOLDER, value, command.template).strip()
