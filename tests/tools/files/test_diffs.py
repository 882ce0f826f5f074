"""Diffs, and the alignment of lines beneath them."""

import random

import pytest

from greenroom.tools.files.alignment import differences
from greenroom.tools.files.diffs import file_diff
from support.files import some


def test_the_differences_turn_one_text_into_the_other():
    rng = random.Random(0)
    for _ in range(500):
        old, new = some(rng, "abcdefgh", 20), some(rng, "abcdefgh", 20)
        result = list(old)
        for a, b, c, d in reversed(list(differences(old, new))):
            assert old[a:b] != new[c:d], (old, new)
            result[a:b] = new[c:d]
        assert result == new, old


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (None, b"a\n", "--- /dev/null\n+++ b/f\n@@ -0,0 +1,1 @@\n+a\n"),
        (b"a", None, "--- a/f\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-a\n\\ No newline at end of file\n"),
        (b"\xfc\r\n", b"\xfc\n", "--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-\ufffd\r\n+\ufffd\n"),
        (b"\0", b"\0\0", "Binary files a/f and b/f differ\n"),
        (
            b"a\n1\n2\n3\n4\n5\n6\n7\nb\n",
            b"1\n2\n3\n4\n5\n6\n7\nB\n",
            "--- a/f\n+++ b/f\n@@ -1,4 +1,3 @@\n-a\n 1\n 2\n 3\n"
            "@@ -6,4 +5,4 @@\n 5\n 6\n 7\n-b\n+B\n",
        ),
    ],
)
def test_a_diff_is_in_the_unified_form(before, after, expected):
    assert file_diff("f", before, after).patch == expected


def test_a_name_with_a_tab_is_quoted_as_git_reads_it():
    assert file_diff('a\t"b"', None, b"x\n").patch.split("\n")[1] == r'+++ "b/a\t\"b\""'
