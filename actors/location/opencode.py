"""What to do with keys that opencode has and greenroom does not."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...protocol.codec import DecodeError
from .documents import KeyPath
from .shapes import nearest_key, refuse_unknown

_UNUSED_V2_KEYS = frozenset(
    "plugins watcher formatter lsp share autoupdate enterprise username experimental "  # noqa: SIM905
    "prune oauth".split()
)
_V1_ACTIONS = {"write": "edit", "patch": "edit", "multiedit": "edit"}


def excuse_unknown(at: KeyPath, value: object, known: Sequence[str], *, is_ours: bool) -> str:
    """Return why a key can be ignored, or raise DecodeError if it cannot."""
    key = str(at[-1])
    if "permissions" in known:
        if rules := list(_v1_rules(key, value, known)):
            _refuse_if_tightening(rules, at)
        elif nearest_key(key, ["permissions"], cutoff=0.8):
            refuse_unknown(at, value, known)
    if is_ours and key not in _UNUSED_V2_KEYS:
        refuse_unknown(at, value, known)
    return "greenroom does not use this key, so it is ignored"


def _refuse_if_tightening(rules: list[tuple[str, str, str]], at: KeyPath) -> None:
    if all(effect == "allow" for _, _, effect in rules):
        return
    ours = [dict(zip(("action", "resource", "effect"), rule, strict=True)) for rule in rules]
    where = ', for each agent under "agents",' if at[-1] in ("agent", "mode") else ""
    raise DecodeError(
        "this is opencode's V1 form, and ignoring it would loosen a rule. "
        f'Write{where} "permissions": {json.dumps(ours, ensure_ascii=False)}',
        at,
    )


def _v1_rules(key: str, value: Any, known: Sequence[str] = ()) -> Iterator[tuple[str, str, str]]:
    """Yield the action, resource and effect of each rule that a V1 key holds."""
    if key == "permission":
        for action, setting in _members(value):
            for resource, effect in _members(setting):
                yield action, resource, effect if effect in ("allow", "ask") else "deny"
    elif key == "tools" and value.__class__ is dict:
        for name, enabled in _members(value):
            yield _V1_ACTIONS.get(name, name), "*", "allow" if enabled else "deny"
    elif (key == "tools" and value is not None) or (key == "disable" and value):
        yield "*", "*", "deny"
    elif key in ("agent", "mode") and "agents" in known:
        for _, agent in _members(value):
            for field, setting in _members(agent):
                yield from _v1_rules(field, setting)


def _members(value: Any) -> list[tuple[str, Any]]:
    """In V1, a bare value stands for that value under `*`."""
    if value is None:
        return []
    return list(value.items()) if value.__class__ is dict else [("*", value)]
