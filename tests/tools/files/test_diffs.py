"""Diffs, and the alignment of lines beneath them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom.tools.files.alignment import differences
from greenroom.tools.files.diffs import file_diff

LINES = st.lists(st.sampled_from("abcdefgh"), max_size=20)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(LINES, LINES)
def test_the_differences_turn_one_text_into_the_other(old, new):
    result = list(old)
    for a, b, c, d in reversed(list(differences(old, new))):
        assert old[a:b] != new[c:d]
        result[a:b] = new[c:d]
    assert result == new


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
