"""Real bash judges the analysis: on a line that it calls complete, nothing unlisted may happen.

Lines are drawn from a grammar and then damaged a little, since parsers disagree most about odd
text. PATH holds only stubs that log their arguments, and wrappers that can start nothing else.
No line has a slash in it, so none can name a program or a file outside its folder.
"""

import contextlib
import os
import random
import shutil
import signal
import subprocess

import pytest

from greenroom.tools.shell.analysis.findings import analyse
from greenroom.tools.shell.analysis.words import Word, spell

STUBS = ("aa", "bb", "cc", "dd")
WRAPPERS = ("bash", "sh", "env", "nice", "nohup", "timeout", "xargs")
STUB = """#!/bin/sh
line=${0##*/}
for word; do line="$line\037$word"; done
printf '%s\036' "$line" >> LOG
echo dd
"""
LINES_PER_SEED = 250

# Each capital letter in angle brackets is replaced by one of its own entries.
GRAMMAR = {
    "L": [
        *["<C>"] * 12,
        *("<C>; <L>", "<C> && <L>", "! <C> || <L>", "<C> | <L>", "<C> |& <L>", "<C> & <L>"),
        *("<C>\n<L>", "<C> # <P>\n<L>", "( <L> )", "{ <L>; } <R>", "time <L>", "cd sub && <L>"),
        *("if <L>; then <L>; else <L>; fi", "for v in <W> <W>; do <L>; done", "cd sub; <L>"),
        *("until <P>; do <L>; done", "case <W> in <W>) <L>;; *) <L>;; esac", "v=<W>; <L>"),
        *("[[ <W> == <W> ]] || <L>", "[[ <W> -eq 1 ]]", "[[ <W> =~ <W> ]]", "[ <W> = <W> ]"),
        *("(( v + 1 )); <L>", "for ((i=0; i<1; i++)); do <L>; done", "v=(<W> <W>); <L>"),
        *("<C> <<E\n<W>\nE\n<L>", "<C> <<'E'\n<W>\nE\n<L>", "<C> <<-E | <C>\n\t<W>\n\tE"),
        *("export v=<W>; <L>", "declare v=<W>", "read v <<< <W>; <L>", "unset <W>", "f() { <L>; }"),
    ],
    "C": [
        *["<P>", "<P> <W>", "<P> <W> <W>", "<P> <W> <R>"] * 3,
        *("<R> <P> <W>", "<P> <R> <W>", "v=<W> <P>", "<W> <W>", "echo <W>", "printf <W> <W>"),
        *("env v=1 <C>", "nice -n 1 <C>", "timeout 5 <C>", "command <C>", "exec <C>", "nohup <C>"),
        *("echo x | xargs <C>", "echo dd | xargs -I{} <C>", "eval <W>", "eval <Q>", "test <W> <W>"),
        *("sh -c <Q>", "bash -ec <Q>", "bash -c <W>", "trap <Q> EXIT", "builtin eval <Q>"),
    ],
    "P": [*STUBS * 3, "'aa'", '"bb"', "\\cc", "d''d", "$'\\x61a'", "b\\\nb"],
    "Q": ["'<P> x; <P>'", '"<P> $v"', "'aa $(bb) > out'", '"aa && bb"', "'cc &> out'"],
    "W": [
        *["x", "-y", "<P>", "'p q'", '"p q"', "$v", '"$v"', "$(<L>)", '"x $(<L>)"'] * 2,
        *("`<P> x`", '"`<P>`"', "<(<L>)", ">(<P>)", "${v:-<W>}", '"${v:-<W>}"', "${v#<W>}"),
        *("$((1 + v))", "$(( <W> ))", "$[v]", "${v[<W>]}", "${!v}", "${v@P}", "${v:v}", "{}"),
        *("'$(aa)'", "'v[$(bb)]'", "\\$(cc)", "$'a\\'b'", '$"x"', "{aa,bb}", "*", "<W><W>", "\\;"),
    ],
    "R": [
        *("> out", ">> <W>", "2> err", "2>&1", "&> both", ">| out", ">& out", "<> out", "<<< <W>"),
        *("0> out", "0<&-", "3>&1", "{v}> out", "<R> <R>", "<R><R>"),
    ],
}
DAMAGE = [*" \t\n\r\\'\"`$(){}[]<>|&;#!=*-01é\u00a0", "\\\n", "$(", " aa ", ";bb", ""]


def expand(rng, symbol, depth=0):
    entries = GRAMMAR[symbol]
    text = rng.choice(entries if depth < 4 else entries[:2])
    while found := next((name for name in GRAMMAR if f"<{name}>" in text), None):
        text = text.replace(f"<{found}>", expand(rng, found, depth + 1), 1)
    return text


def generate(rng):
    line = expand(rng, "L")
    for _ in range(rng.choice((0, 0, 1, 1, 2))):
        at = rng.randrange(len(line) + 1)
        line = line[:at] + rng.choice(DAMAGE) + line[at + rng.randrange(2) :]
    return line


class Court:
    def __init__(self, root):
        self.programs, self.folder, self.log = root / "bin", root / "work", root / "log"
        self.programs.mkdir()
        self.bash = shutil.which("bash")
        for name in STUBS:
            (self.programs / name).write_text(STUB.replace("LOG", f"'{self.log}'"))
            (self.programs / name).chmod(0o755)
        for name in filter(shutil.which, WRAPPERS):
            (self.programs / name).symlink_to(shutil.which(name))

    def analyse(self, line):
        return analyse(line, shell="bash", folder=str(self.folder), home=str(self.folder))

    def run(self, line):
        """Return the arguments of each stub that ran, and the files that were made."""
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "sub").mkdir(parents=True)
        self.log.write_text("")
        with subprocess.Popen(
            [self.bash, "-c", line],
            cwd=self.folder,
            env={"PATH": str(self.programs), "HOME": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as shell:
            with contextlib.suppress(subprocess.TimeoutExpired):  # Damage can make a loop endless.
                shell.communicate(timeout=1)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(shell.pid, signal.SIGKILL)
        records = self.log.read_bytes().decode(errors="replace").split("\036")[:-1]
        files = [str(path) for path in self.folder.rglob("*") if path.is_file()]
        return [record.split("\037") for record in records], files


def unlisted(findings, ran, made):
    surprises = []
    for arguments in ran:
        text = spell([Word.of(argument) for argument in arguments])
        if not any(
            text == command.text if command.known is None else could_be(command.known, text)
            for command in findings.commands
        ):
            surprises.append(text)
    edits = [redirect for redirect in findings.redirects if redirect.action == "edit"]
    if all(redirect.certain for redirect in edits):
        surprises += set(made) - {os.path.normpath(redirect.path) for redirect in edits}
    return surprises


def could_be(known, text):
    return f"{text} ".replace("'", "").startswith(known.replace("'", ""))


@pytest.mark.parametrize("seed", range(4))
def test_bash_does_nothing_that_a_complete_analysis_left_out(seed, tmp_path):
    rng, court, stubs_run = random.Random(seed), Court(tmp_path), 0
    for line in (generate(rng) for _ in range(LINES_PER_SEED)):
        findings = court.analyse(line)
        if findings.complete:
            ran, made = court.run(line)
            assert unlisted(findings, ran, made) == [], repr(line)
            stubs_run += len(ran)
    assert stubs_run > LINES_PER_SEED / 8, "calling every line unknown must not pass"


def test_the_judge_notices_what_was_left_out(tmp_path):
    court = Court(tmp_path)
    surprises = unlisted(court.analyse("aa"), *court.run("aa; bb x > out"))
    assert surprises == ["bb x", str(court.folder / "out")]
