"""The quick look at a path never passes one that the rules would stop."""

import itertools

from greenroom.protocol.home import Home
from greenroom.protocol.values import Rule
from greenroom.tools.permissions.paths import readable
from greenroom.tools.permissions.policy import AgentRules, Policy
from greenroom.tools.place import Place
from greenroom.tools.search.screen import Screen
from support.files import lay


def test_every_protected_path_is_suspect(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "project"
    paths = ["Vault/key", "Vault/in/key", "sub/Vault/key", "sub/key", "key"]
    lay(root, dict.fromkeys([*paths, ".git/HEAD"], ""))
    (root / "link").symlink_to("Vault")
    monkeypatch.setenv("HOME", str(root))
    place = Place.find(root / "sub", Home.at(tmp_path / "home"))
    starts = ["", "./", "../", "x/../", "~/", "$HOME/", "${HOME}/", f"{root}/", "**/", "*"]
    middles = ["vault/", "link/", "vault\\", "V?ult/", "va"]
    ends = ["", "*", "**", "key", "k*", "*y", "*/*", "???", "**/key"]
    protected = 0
    for parts in itertools.product(starts, middles, ends):
        policy = Policy(place, AgentRules(user=(Rule("read", "".join(parts), "deny"),)))
        hidden = [str(root / path) for path in paths if not readable(policy, root / path)]
        assert Screen(policy).suspects(hidden) == hidden, parts
        protected += len(hidden)
    assert protected > 300
    assert Screen(Policy(place, AgentRules())).suspects(["/a/main.py", "/a/.env"]) == ["/a/.env"]
