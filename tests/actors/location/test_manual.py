"""The examples in the manual load."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"
TEXT = "".join((DOCS / page).read_text("utf-8") for page in ("configuration.md", "mcp.md"))


@pytest.mark.parametrize("example", re.findall(r"(?s)```jsonc?\n(.*?)```", TEXT), ids=len)
async def test_a_config_example_loads(site, example):
    site.save({"greenroom.json": example})  # As a project's, so it starts and clones nothing.
    assert (await site.setup()).trust.guarded


async def test_the_markdown_examples_define_what_they_say(site):
    site.save(dict(re.findall(r"(?s)This is `([^`]+)`:\s+```markdown\n(.*?)```", TEXT)))
    setup = await site.setup()
    assert await site.judge("edit", "a.py", "review") == "deny"
    assert setup.commands["explain"].agent == "plan"
    assert (list(setup.skills), setup.notices) == (["release"], ())
