"""The manual points only at what exists, and its recipes work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_that_has_what_it_names(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for text, path, anchor in re.findall(r"\[([^]]+)\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target), f"{path}#{anchor}"
        if path.endswith(".py") and (name := re.fullmatch(r"`(\w+)`", text)):
            defined = rf"(def|class) {name[1]}\b|^{name[1]}(:.*)? ="
            assert re.search(defined, target.read_text(), re.MULTILINE), f"{text} in {path}"


USE_THE_RECIPES = """
import greenroom, trio
from greenroom.actors.providers.catalogue import Catalogue
from greenroom.actors.providers.scripted import ScriptedModel, Use
from greenroom.protocol import operations, params
from greenroom.protocol.config import Config

async def main():
    model = ScriptedModel(Use("roll", {"sides": 1}))
    async with greenroom.embed(model=model) as client:
        session = await client.create(title="Dice")
        await session.ask("roll")
        print(model.requests[-1].messages[-1].parts[0].result[0].text)
        print((await client.call(operations.TITLE, params.InSession(session.id))).data)
    print(Catalogue().providers(Config(), {"EXAMPLE_API_KEY": "key"})[0].name)

trio.run(main)
"""


def test_the_contributing_recipes_add_a_tool_a_provider_and_an_operation(tmp_path):
    copy = tmp_path / "greenroom"
    for package in ("actors", "protocol", "store", "tools"):
        shutil.copytree(ROOT / package, copy / package)
    shutil.copy(ROOT / "__init__.py", copy)
    page = (ROOT / "docs/contributing.md").read_text()
    recipes = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))

    def insert(path, before, code=None):
        text = (copy / path).read_text()
        (copy / path).write_text(text.replace(before, (code or recipes[path]) + before, 1))

    (copy / "tools/dice.py").write_text(recipes["tools/dice.py"])
    insert("tools/registry.py", "from .files", "from .dice import roll\n")
    insert("tools/registry.py", "read, write", "roll, ")
    insert("tools/permissions/defaults.py", '"read",', '"roll", ')
    insert("actors/providers/presets.py", '"ollama": Preset(')
    insert("protocol/operations.py", "RENAME =")
    insert("actors/gateway/handlers/sessions.py", "@handles(ops.RENAME)")

    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", USE_THE_RECIPES], env=env, cwd=tmp_path
    )
    assert printed.decode().split() == ["1", "Dice", "Example"]
