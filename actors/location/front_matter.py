"""The YAML at the top of a Markdown definition."""

import json
import re
from typing import Any

import yaml

from ...protocol.codec import JsonObject

# People write `description: Use when: ...`, which is plain to them and an error to YAML.
# So is `argument-hint: [file] [line]`, in skills that were written for other programs.
_PROSE = re.compile(
    r"""(?m)^(description: +(?=[^\s"'|>#].*:(?: |$))|argument-hint: +(?=\[))(.*)$"""
)


class FrontMatterError(Exception):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def read_front_matter(text: str) -> tuple[JsonObject, dict[tuple[str | int, ...], int]]:
    """Return the fields, and the line of each part of them."""
    text = _PROSE.sub(lambda found: found[1] + json.dumps(found[2].strip()), text)
    lines: dict[tuple[str | int, ...], int] = {}
    seen: set[yaml.Node] = set()

    def convert(node: yaml.Node, at: tuple[str | int, ...], line: int) -> Any:
        if at in lines:
            raise FrontMatterError(f"{at[-1]}: is given twice", line + 1)
        if node in seen:  # A few nested aliases can stand for gigabytes.
            raise FrontMatterError("YAML aliases are not supported; write the value out", line + 1)
        lines[at] = line + 1
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            members = ((str(key.value), key.start_mark.line, value) for key, value in node.value)
            return {key: convert(value, (*at, key), n) for key, n, value in members}
        if isinstance(node, yaml.SequenceNode):
            return [convert(v, (*at, i), v.start_mark.line) for i, v in enumerate(node.value)]
        return loader.construct_object(node)

    try:
        loader: Any = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise FrontMatterError("expected lines of `name: value`", root.start_mark.line + 1)
        return (convert(root, (), root.start_mark.line) if root else {}), lines
    except yaml.YAMLError as error:
        # The library's own message quotes the line, which could hold a key.
        mark = getattr(error, "problem_mark", None)
        problem = "not valid YAML; check the indentation, and quote text that holds : # or *"
        raise FrontMatterError(problem, mark.line + 1 if mark else 1) from None
