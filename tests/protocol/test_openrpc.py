import re
import runpy
from pathlib import Path

import jsonschema
import pytest

from greenroom.protocol import codec
from greenroom.protocol.events import BODIES
from greenroom.protocol.openrpc import document
from greenroom.protocol.operations import OPERATIONS

DOCS = Path(__file__).parents[2] / "docs"
API = document()
SCHEMAS = API["components"]["schemas"]


def method(name):
    return next(method for method in API["methods"] if method["name"] == name)


def test_the_reference_page_is_up_to_date():
    render = runpy.run_path(str(DOCS / "make_reference.py"))["render"]
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    if page != render():
        pytest.fail("docs/reference.md is stale. Run: python docs/make_reference.py")


def test_every_link_in_the_reference_has_one_heading():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.+)$", page, re.MULTILINE)
    anchors = [text.lower().replace(".", "").replace(" ", "-") for text in headings]
    assert [link for link in re.findall(r"\(#(.+?)\)", page) if anchors.count(link) != 1] == []


def test_every_operation_and_event_is_described():
    assert [method["name"] for method in API["methods"]] == list(OPERATIONS)
    assert set(BODIES) < set(SCHEMAS)


def test_the_schemas_are_valid_and_every_reference_leads_to_one():
    jsonschema.Draft7Validator.check_schema({"definitions": SCHEMAS})
    targets = re.findall(r'"#/components/schemas/(.+?)"', codec.dumps(API).decode())
    assert set(targets) == set(SCHEMAS)


def test_parameters_come_required_first_with_their_defaults_and_bounds():
    assert method("session.history")["params"] == [
        {"name": "sessionID", "required": True, "schema": {"type": "string"}},
        {
            "name": "limit",
            "required": False,
            "schema": {"type": "integer", "minimum": 1, "maximum": 100, "default": 50},
        },
        {"name": "after", "required": False, "schema": {"type": "integer", "default": 0}},
    ]
    assert [param["name"] for param in method("fs.read")["params"]] == ["path", "location"]


def test_a_field_with_a_default_is_promised_in_answers_and_optional_in_requests():
    assert SCHEMAS["Tokens"]["required"] == ["input", "output", "reasoning", "cache"]
    assert SCHEMAS["ModelRef"]["required"] == ["id", "providerID"]


def test_errors_that_share_a_code_are_listed_once():
    [error] = method("session.message")["errors"]
    assert (error["code"], error["x-tags"]) == (
        -32004,
        ["SessionNotFoundError", "MessageNotFoundError"],
    )
