import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    sources = ("actors", "bin", "protocol", "store", "tools")
    folders = {file.parent for source in sources for file in (ROOT / source).rglob("*.py")}
    found = {".".join(("greenroom", *folder.relative_to(ROOT).parts)) for folder in folders}
    assert set(listed) == {"greenroom", *found}
