"""What a command line is found to run, and what "always" saves for it."""

import pytest

from greenroom.tools.contract import ToolError
from greenroom.tools.shell.analysis.findings import analyse


def findings(line, shell="/bin/bash"):
    return analyse(line, shell=shell, folder="/app", home="/home/me")


def commands(line):
    return [command.text for command in findings(line).commands]


@pytest.mark.parametrize(
    "line",
    [
        *(f"ls {separator} rm x" for separator in ("&&", "||", ";", "|", "|&", "&", "\n")),
        *("echo $(rm x)", 'echo "a $(rm x)"', "cat <(rm x)", "ls > >(rm x)", "v=$(rm x)"),
        *("(rm x)", "{ rm x; }", "! rm x", "ls > $(rm x)", "cat <<< $(rm x)", "[[ $(rm x) ]]"),
        *("if ls; then rm x; fi", "for v in a; do rm x; done", "until rm x; do ls; done"),
        *("case a in a) rm x;; esac", "cat <<E | rm x\ntext\nE", "ls # a comment\nrm x"),
        *("TZ=UTC nice rm x", "env -i A=1 rm x", "timeout -k 1 5 rm x", "sudo -u root rm x"),
        *("command rm x", "exec rm x", "time rm x", "nohup stdbuf -oL rm x", "eval 'rm x'"),
        *("sh -c 'rm x'", "bash -euo pipefail -c 'ls; rm x'", "find . -exec rm x \\;"),
        *("\\rm x", "'r'\"m\"  'x'", "$'\\x72m' x", "rm \\\n x", "> out rm x", "rm 2> err x"),
        *("0< in rm x", "rm 0< in x", "rm > out 0<&- x", "bash rm x"),
    ],
)
def test_a_command_is_found_wherever_bash_would_run_it(line):
    assert "rm x" in commands(line)
    assert findings(line).complete


@pytest.mark.parametrize(
    "line",
    [
        *("echo `rm x`", "echo ${v:-$(rm x)}", "cat <<E\n$(rm x)\nE", "f() { rm x; }; f"),
        *("trap 'rm x' EXIT", "watch -n 1 rm x", "flock lock rm x", "env --odd rm x"),
        *("PATH=. rm x", "rm x; fi", "r\\\nm x", "echo $(( $(rm x) ))", "coproc rm x"),
    ],
)
def test_a_line_that_is_not_understood_is_still_searched(line):
    assert "rm x" in commands(line)
    assert not findings(line).complete


@pytest.mark.parametrize(
    "line",
    [
        *("$program x", "$(echo rm) x", "/bin/r? x", "{rm,x}", 'eval "$text"', 'sh -c "$text"'),
        *("echo ls | sh", "bash <<< ls", "source setup.sh", "alias ls=rm", "echo 'unclosed"),
        *("LD_PRELOAD=a.so ls", "export GIT_PAGER=a", "BASH_ENV=a bash -c ls", "> out ls -a\r"),
        *("echo {PATH}> out; ls", "echo $(cat <<E\ntext\nE\ngit; push)"),
        *("v='a[$(rm x)]'; echo $((v))", "echo ${v@P}", "echo ${!v}", "printf -v 'a[$(rm x)]' 1"),
    ],
)
def test_a_line_that_could_run_anything_is_incomplete(line):
    assert not findings(line).complete


@pytest.mark.parametrize(
    "line",
    [
        *("echo 'a; rm x'", 'echo "a && rm x"', "echo '$(rm x)'", "echo a \\; rm x"),
        *("echo a # ; rm x", "echo $((1 + 2 * (3 | 4)))", "echo <<'E'\n$(rm x)\nE"),
        "echo <<'E'\n" + "a long document\n" * 7000 + "E",
    ],
    ids=lambda line: line[:30],
)
def test_quoted_text_and_arithmetic_are_not_commands(line):
    assert [text.split()[0] for text in commands(line)] == ["echo"]
    assert findings(line).complete


def test_a_commit_message_in_a_here_document_is_understood():
    line = "git commit -m \"$(cat <<'EOF'\nFix `rm`\n\nIt (still) isn't run.\nEOF\n)\""
    assert [text.split()[0] for text in commands(line)] == ["cat", "git"]
    assert findings(line).complete


def test_another_shell_gets_only_what_all_shells_read_alike():
    assert findings("ls -l && cat 'a b'", "/bin/zsh").complete
    assert not findings("ls *(e:'rm x':)", "/bin/zsh").complete
    assert not findings("ls &> out rm x", "/bin/sh").complete


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        *((f"ls {operator} f", ["/app/f"]) for operator in (">", ">>", "2>", "&>", "&>>", ">|")),
        ("ls >& f", ["/app/f"]),
        ("> f", ["/app/f"]),
        ("{ ls; } > ~/f", ["/home/me/f"]),
        ("sh -c 'ls > f'", ["/app/f"]),
        ("cd sub && ls > f", ["/app/sub/f"]),
        ("cd sub; ls > f", ["/app/f", "/app/sub/f"]),
        ("(cd sub); ls > f", ["/app/f"]),
        ("ls 2>&1 >/dev/null 2>&- >&2", []),
        ("ls > $target", [None]),
        ("cd $target && ls > f", [None]),
        ("ls > /proc/self/cwd/f", [None]),
    ],
)
def test_a_writing_redirect_is_an_edit_wherever_the_shell_may_be(line, paths):
    edits = [r.path if r.certain else None for r in findings(line).redirects if r.action == "edit"]
    assert edits == paths


@pytest.mark.parametrize(
    ("line", "saved"),
    [
        ("git log --oneline -5", "git log *"),
        ("CI=1 npm run build -- --watch", "npm run build *"),
        ("uv run pytest -x", "uv run pytest *"),
        ("python -m pytest tests", "python -m pytest *"),
        ("python manage.py check", "python manage.py *"),
        ("ls $folder", "ls *"),
        ("git push origin main", "git push origin main"),
        ("python -c pass", "python -c pass"),
        ("rm -rf build", "rm -rf build"),
        ("rm *.o", "rm [*].o"),
        ("rm $file", None),
        ("python < script", None),
    ],
)
def test_always_saves_a_prefix_only_where_that_is_narrow(line, saved):
    assert [command.save for command in findings(line).commands] == [saved]


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("$(" * 2000 + ")" * 2000, id="deep"),
        pytest.param("a;" * 30_000, id="long"),
        pytest.param("env " * 5000, id="wrapped"),
        pytest.param("eval " * 2000, id="parsed again and again"),
        pytest.param("<" * 100_000, id="slow to parse"),
        pytest.param(";".join(f"a{n}" for n in range(1100)), id="too many to judge"),
    ],
)
def test_a_line_that_is_too_much_work_is_refused(line):
    with pytest.raises(ToolError, match="too long or too deeply nested"):
        findings(line)
