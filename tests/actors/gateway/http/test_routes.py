import re
from urllib.parse import unquote

import pytest
from starlette.datastructures import Headers
from starlette.requests import Request

from greenroom.actors.gateway.http.routes import read_call
from greenroom.protocol import params as p
from greenroom.protocol.errors import GreenroomError, InvalidRequestError
from greenroom.protocol.operations import OPERATIONS
from greenroom.protocol.values import LocationRef


def read(line, body=b"", headers=None):
    verb, path, query = re.split("[ ?]", f"{line}?")[:3]
    scope = {"type": "http", "method": verb, "path": unquote(path), "query_string": query.encode()}
    return read_call(Request(scope | {"headers": Headers(headers).raw}), body, depth_max=5)


def test_every_route_leads_to_its_own_operation(monkeypatch):
    monkeypatch.setattr("greenroom.actors.gateway.http.routes.read_params", lambda *_: None)
    routed = [operation for operation in OPERATIONS.values() if operation.route]
    assert [read(re.sub("{.+?}", "x", operation.route))[0] for operation in routed] == routed


@pytest.mark.parametrize(
    ("line", "params"),
    [
        ("GET /api/session/s/event?after=7&live=true", p.Follow("s", 7, True)),
        ("GET /api/session?search=42&roots=True", p.ListSessions(search="42", roots=True)),
        ("GET /api/session?limit=&workspace=w", p.ListSessions()),
        ("GET /api/fs/read/src/a%20b+c%25.py", p.ReadFile("src/a b+c%.py")),
        ("GET /api/session/s?sessionID=other", p.InSession("s")),
        ("POST /api/session", p.CreateSession()),
        (
            "GET /api/agent?directory=%2Fa+b&location%5Bdirectory%5D=%2Fa+b",
            p.InLocation(location=LocationRef("/a b")),
        ),
    ],
)
def test_parameters_come_from_the_path_and_the_query(line, params):
    assert read(line)[1] == params


@pytest.mark.parametrize(
    ("line", "body", "directory"),
    [
        ("POST /api/session", b"", "/café"),
        ("POST /api/session?location[directory]=/query", b"", "/query"),
        ("POST /api/session", b'{"location": {"directory": "/body"}}', "/body"),
    ],
)
def test_the_directory_header_yields_to_the_query_and_the_body(line, body, directory):
    _, params = read(line, body, {"x-opencode-directory": "%2Fcaf%C3%A9"})
    assert params.location == LocationRef(directory)


def test_a_body_may_start_with_a_byte_order_mark():
    assert read("POST /api/session", b'\xef\xbb\xbf{"title": "a"}\r\n')[1].title == "a"


@pytest.mark.parametrize(
    ("line", "body", "tag", "words"),
    [
        ("GET /api/pty", b"", "MethodNotFoundError", "/api/discover"),
        ("GET /api/session/s/prompt", b"", "MethodNotFoundError", "Use POST"),
        ("POST /api/session", b"{", "ParseError", "not valid JSON"),
        ("POST /api/session", b"\xff", "ParseError", "not valid JSON"),
        ("POST /api/session", b"[" * 9 + b"]" * 9, "ParseError", "limit of 5 levels"),
        ("POST /api/session", b"[]", "InvalidRequestError", "JSON object"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(line, body, tag, words):
    with pytest.raises(GreenroomError, match=words) as refusal:
        read(line, body)
    assert refusal.value.body()["_tag"] == tag


@pytest.mark.parametrize("query", ["limit=ten", "limit=0", "limit=" + "9" * 40, "roots=1"])
def test_a_bad_query_value_is_refused_by_name(query):
    with pytest.raises(InvalidRequestError) as refusal:
        read(f"GET /api/session?{query}")
    assert refusal.value.details == {"field": query.partition("=")[0]}


def test_the_directory_header_may_be_plain_utf_8():
    as_received = "/café".encode().decode("latin-1")
    _, params = read("GET /api/agent", headers={"x-opencode-directory": as_received})
    assert params.location == LocationRef("/café")
