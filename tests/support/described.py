"""Checks of real traffic against the OpenRPC document, which also refuse keys that it omits."""

import functools

import jsonschema

from greenroom.protocol.openrpc import document


def _closed(node):
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    closure = {"additionalProperties": False} if "properties" in node else {}
    return closure | {key: _closed(value) for key, value in node.items()}


@functools.cache
def _api():
    return _closed(document())


def _check(value, schema):
    jsonschema.Draft7Validator({"allOf": [schema], "components": _api()["components"]}).validate(
        value
    )


def _method(name):
    return next(m for m in _api()["methods"] + _api()["x-client-methods"] if m["name"] == name)


def check_params(method, params):
    described = _method(method)["params"]
    properties = {param["name"]: param["schema"] for param in described}
    required = [param["name"] for param in described if param["required"]]
    _check(params, _closed({"properties": properties, "required": required}))


def check_result(method, result):
    _check(result, _method(method)["result"]["schema"])


def check_event(event):
    _check(event, _api()["components"]["schemas"][event["type"]])


def check_error(method, error):
    body = error["data"]
    _check(body, _api()["components"]["schemas"]["Error"])
    assert error["code"] == _api()["x-errors"][body["_tag"]]["code"]
    own = [tag for listed in _method(method)["errors"] for tag in listed["x-tags"]]
    assert body["_tag"] in (*own, "InvalidRequestError"), f"{method} does not declare {body}"
