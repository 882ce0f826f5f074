"""Names, schemas, results and secrets, on their way from a server to a model."""

import base64
import functools
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mcp.types import CallToolResult

from greenroom.actors.location.mcp.names import tool_name
from greenroom.actors.location.mcp.results import result_of
from greenroom.actors.location.mcp.schemas import sendable_schema
from greenroom.actors.location.mcp.secrets import Secrets
from greenroom.protocol.config import ImageConfig
from greenroom.protocol.mcp import LocalMcpServer, RemoteMcpServer
from greenroom.tools.contract import ToolError
from support.pictures import opened, plain_image

NAMES = st.text("a_/é1", max_size=4) | st.text("ab", min_size=1, max_size=2).map(lambda s: s * 45)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sets(st.tuples(NAMES, NAMES), max_size=12))
@example({("a_b", "c"), ("a", "b_c"), ("a", "b/c"), ("a", "b.c")})
@example({("apply", "patch"), ("external", "directory")})
def test_names_are_valid_unique_and_never_a_built_in(pairs):
    servers = {server for server, _ in pairs}
    names = {tool_name(server, tool, servers) for server, tool in pairs}
    assert len(names - {"apply_patch", "external_directory"}) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in names)


def test_a_mapped_name_keeps_its_servers_prefix_for_rules():
    assert tool_name("git", "log", ["git"]) == "git_log"
    assert re.fullmatch("git_repo_log_[0-9a-f]{8}", tool_name("git", "repo/log", ["git"]))


def test_what_a_schema_implies_is_spelt_out():
    word = {"type": "string", "pattern": r"^\p{L}+$"}
    properties = {"list": {"type": ["array", "null"]}, "word": {"$ref": "#/$defs/a~1b"}}
    assert sendable_schema({"$schema": "x", "properties": properties, "$defs": {"a/b": word}}) == {
        "type": "object",
        "properties": properties | {"list": {"type": ["array", "null"], "items": {}}},
        "$defs": {"a/b": word},
    }


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("text", "not an object"),
        ({"anyOf": [{"required": ["a"]}]}, "anyOf at the top"),
        ({"properties": {"a": {"type": "int"}}}, r"not valid at \$.properties.a.type"),
        ({"properties": {"a": {"required": True}}}, "not valid"),
        ({"properties": {"filter[0]": {}}}, "parameter name"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "not in it"),
        ({"properties": {"a": {"$ref": "https://example.invalid/a"}}}, "not in it"),
        ({"description": "x" * 100_000}, "larger than"),
        ({"maximum": 10**30}, "too large a number"),
        (functools.reduce(lambda inner, _: {"items": inner}, range(50), {}), "too deeply"),
    ],
)
def test_a_schema_that_a_provider_would_refuse_is_refused_here(schema, cause):
    with pytest.raises(ValueError, match=cause):
        sendable_schema(schema)


def result(*content, **fields):
    answer = CallToolResult.model_validate({"content": content, **fields})
    secrets = Secrets(LocalMcpServer(("x",), environment={"TOKEN": "sesame"}))
    return result_of(answer, ImageConfig(max_width=4), secrets)


def test_every_kind_of_content_arrives_or_is_noted():
    png = base64.b64encode(plain_image()).decode()
    made = result(
        {"type": "text", "text": "hello"},
        {"type": "image", "mimeType": "image/png", "data": png},
        {"type": "image", "mimeType": "image/png", "data": png[:40]},
        {"type": "audio", "mimeType": "audio/wav", "data": ""},
        {"type": "resource_link", "uri": "db://a", "name": "A"},
        {"type": "resource", "resource": {"uri": "db://b", "text": "B"}},
        {"type": "resource", "resource": {"uri": "db://c", "blob": "AAAA"}},
        {"type": "resource", "resource": {"uri": "db://d", "blob": png}},
    )
    assert [opened(image.data).size for image in made.images] == [(4, 2), (4, 2)]
    assert made.text.splitlines() == [
        "hello",
        "[An image (image/png) was left out. The image is damaged or cut short. Save it again.]",
        "[Audio (audio/wav) was left out.]",
        "Resource db://a: A",
        "Resource db://b:",
        "B",
        "[Resource db://c was left out: 3 bytes that are not PNG, JPEG, GIF or WebP.]",
    ]


@pytest.mark.parametrize(
    ("value", "text", "structured"),
    [
        ({"n": 1}, '{"n":1}', {"n": 1}),
        ([1], "[1]", {"value": [1]}),
        ({"n": "sesame"}, '{"n":"[hidden]"}', {}),
        ({"n": 10**30}, f'{{"n":{10**30}}}', {"n": 1e30}),  # Too large for the store as it is.
    ],
)
def test_structured_content_alone_still_reaches_the_model(value, text, structured):
    made = result(structuredContent=value)
    assert (made.text, made.structured) == (text, structured)


def test_an_error_result_fails_the_call():
    with pytest.raises(ToolError, match=r"^bad token \[hidden\]$"):
        result({"type": "text", "text": "bad token sesame"}, isError=True)


@pytest.mark.parametrize(
    "server",
    [
        LocalMcpServer(("x",), environment={"ANYTHING": "open-sesame"}),
        LocalMcpServer(("x", "--api-key", "open-sesame")),
        LocalMcpServer(("x", "--token=open-sesame")),
        LocalMcpServer(("x", "postgres://me:open-sesame@db/name")),
        RemoteMcpServer("https://a.test", {"Authorization": "Bearer open-sesame"}),
        RemoteMcpServer("https://a.test/?a=1&k=open%2Dsesame"),
    ],
)
def test_a_secret_is_hidden_wherever_config_holds_it(server):
    assert Secrets(server).hide("1 x said open-sesame") == "1 x said [hidden]"
