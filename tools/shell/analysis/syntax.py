"""From text to steps, by tree-sitter's grammar for bash.

That grammar is made for editors. It can misread a line and report no error, so only listed kinds
of node are accepted, and the text in and between them is checked too. The rest is `Unknown`,
though it is still searched for commands, since a deny beats the ask.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from . import lexical
from .budget import PER_NODE, PER_READ, PER_SCRIPT, Budget
from .steps import Assign, Group, Open, Run, Step, Unknown
from .words import Word, read_word, text_of

_BASH = Language(tree_sitter_bash.language())
READ_BYTES = 256

_SEQUENCES = {
    *("program", "compound_statement", "do_group", "negated_command", "variable_assignments"),
    *("if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "array"),
    *("pipeline", "list"),
}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_EXPRESSIONS = {"unary_expression", "binary_expression", "parenthesized_expression"}
_COMPARES_NUMBERS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_DESCRIPTOR = re.compile(rb"(?:[0-9]+|\{\w+\})(?=[<>](?!\())")
_ONLY_IN_BASH = {"[[", "((", "$[", "&>", "&>>", "|&", "<<<", "+=", "ansi_c_string", "array"}


def parse(text: str, home: str, budget: Budget, *, is_bash: bool) -> Step:
    source = text.encode()
    root = _tree(source, budget)
    reader = _Reader(source, home, is_bash)
    margins = reader.between(0, root.start_byte) + reader.between(root.end_byte, len(source))
    doubtful = root.has_error or not lexical.BETWEEN_STATEMENTS.fullmatch(margins)
    doubtful |= bool(re.search(r"[\r\v\f]", text))  # Blanks to the parser, and letters to bash.
    return _sequence([Unknown()] if doubtful else [], reader.steps(root))


def _tree(source: bytes, budget: Budget) -> Node:
    """Feed the parser in pieces: some text takes it minutes, for which it would hold the GIL."""
    parsing = True

    def read(offset: int, _: object) -> bytes:
        if parsing:  # Later reads fetch the text of nodes, and must never come up short.
            budget.left -= PER_READ
            if budget.left < 0:
                return b""
        return source[offset : offset + READ_BYTES]

    root = Parser(_BASH).parse(read).root_node
    parsing = False
    budget.spend(PER_SCRIPT + len(source) + PER_NODE * root.descendant_count)
    return root


def _sequence(*parts: Iterable[Step]) -> Group:
    return Group("sequence", tuple(itertools.chain(*parts)))


class _Reader:
    def __init__(self, source: bytes, home: str, is_bash: bool) -> None:
        self.source, self.home, self.is_bash = source, home, is_bash

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def steps(self, node: Node, redirects: Sequence[Node] = ()) -> Iterator[Step]:
        """Read any node. The grammar hangs a last command's `redirects` on its whole list."""
        kind, children = node.type, node.children
        if not self.is_bash and not _ONLY_IN_BASH.isdisjoint(n.type for n in (node, *children)):
            yield Unknown()
        if kind == "redirected_statement":
            yield from self._spacing(children, lexical.BETWEEN_WORDS, may_touch=True)
            if children[0].type in _REDIRECTS:
                yield from self._command([], [*children, *redirects])
            else:
                yield from self.steps(children[0], [*children[1:], *redirects])
        elif kind in ("command", "declaration_command", "unset_command"):
            yield from self._command(children, redirects)
        elif kind in ("list", "pipeline", "negated_command"):
            yield from self._spacing(children, lexical.BETWEEN_STATEMENTS)
            first = _sequence(*map(self.steps, children[:-1]))
            last = self.steps(children[-1], redirects)
            if any(child.type == "&&" for child in children):
                yield Group("and", (*first.steps, *last))
            else:
                yield _sequence([first], last)
        else:
            if redirects:
                yield from self._command([], redirects)
            yield from self._construct(node)

    def _construct(self, node: Node) -> Iterator[Step]:
        kind, text = node.type, text_of(node)
        opening = node.children[0].type if node.children else ""
        if kind in lexical.LEAVES:
            glued = kind == "comment" and self.source[: node.start_byte][-1:] not in b" \t\n;"
            if glued or not lexical.LEAVES[kind].fullmatch(text):
                yield from lexical.expansions(text)
        elif kind == "arithmetic_expansion" or opening == "((":
            yield from self._arithmetic(node, text.removeprefix("$")[2:-2])
        elif kind in _SEQUENCES:
            yield self._inside(node)
        elif kind == "subshell" or opening in ("$(", "<(", ">("):
            # The parser takes some arithmetic for a subshell in a substitution.
            doubtful = text.startswith("$((") or (
                kind != "subshell" and _has_document_and_more(node)
            )
            yield Group("apart", (self._inside(node), *[Unknown()] * doubtful))
        elif kind in ("while_statement", "for_statement", "c_style_for_statement"):
            yield Group("loop", tuple(self._loop(node)))
        elif kind == "string":
            yield from self._string(node)
        elif kind in ("concatenation", "command_name"):
            yield self._inside(node, re.compile(""))
        elif kind == "variable_assignment":
            name, _, value = text.partition("=")
            yield self._inside(node, re.compile(""))
            yield Assign(name.removesuffix("+"), _is_number(value))
        elif kind == "test_command":
            yield from self._test(node)
        elif kind in _REDIRECTS:
            yield from self._command([], [node])
        elif node.is_named or "`" in kind or kind == "$":
            yield from lexical.backticks(text)
            yield from self._inside(node).steps

    def _inside(self, node: Node, spacing: re.Pattern[str] = lexical.BETWEEN_STATEMENTS) -> Group:
        return _sequence(self._spacing(node.children, spacing), *map(self.steps, node.children))

    def _spacing(
        self, nodes: Sequence[Node], spacing: re.Pattern[str], *, may_touch: bool = False
    ) -> Iterator[Step]:
        """Check that the parser has skipped nothing between nodes that bash would heed."""
        for left, right in itertools.pairwise(nodes):
            gap = self.between(left.end_byte, right.start_byte)
            touches = not gap and (may_touch or right.type in _REDIRECTS)
            if not touches and not spacing.fullmatch(gap):
                yield Unknown()

    def _command(self, parts: Sequence[Node], redirects: Sequence[Node]) -> Iterator[Step]:
        yield from self._spacing(parts, lexical.BETWEEN_WORDS)
        words: list[Word] = []
        afterwards: list[Node] = []
        for part in (*parts, *redirects):
            if part.type in _REDIRECTS:
                yield from self._redirect(part, words, afterwards)
            elif part.type == "variable_assignment":
                yield from self.steps(part)
                if words:  # As after `export`.
                    text = text_of(part)
                    words.append(Word(text, text.partition("=")[0] + "="))
            elif part.type != "comment":
                yield from self._argument(part, words)
        if words:
            yield from [Unknown()] * (not parts)
            yield Run(tuple(words))
        if afterwards:
            yield _sequence(*map(self.steps, afterwards))

    def _argument(self, node: Node, words: list[Word]) -> Iterator[Step]:
        """The grammar takes some descriptors for words, as in `0< file` and `{name}> file`."""
        if not (descriptor := _DESCRIPTOR.match(self.source, node.start_byte)):
            yield from self._word(node, words)
        elif descriptor[0] != b"0":
            yield Unknown()

    def _word(self, node: Node, words: list[Word]) -> Iterator[Step]:
        yield from self.steps(node)
        words.append(
            read_word(node.children[0] if node.type == "command_name" else node, self.home)
        )

    def _redirect(self, node: Node, words: list[Word], afterwards: list[Node]) -> Iterator[Step]:
        """The grammar puts the rest of a command's words, or of its line, inside a redirect."""
        children = node.children
        number = text_of(children.pop(0)) if children[0].type == "file_descriptor" else ""
        operator, *rest = children
        if not self.is_bash and operator.type in _ONLY_IN_BASH:
            yield Unknown()
        if node.type == "heredoc_redirect":
            yield from self._document(operator, rest)
            rest = [child for child in rest if not child.type.startswith("heredoc_")]
        else:
            yield from self._spacing([operator, *rest[:1]], lexical.BETWEEN_WORDS, may_touch=True)
            yield from self._spacing(rest, lexical.BETWEEN_WORDS)
            if rest and operator.type not in (">&-", "<&-"):
                targets: list[Word] = []
                yield from self._word(rest.pop(0), targets)
                yield from _opening(number, operator.type, targets[0])
        if number and not re.fullmatch("[0-9]+" if self.is_bash else "[0-9]", number):
            yield Unknown()
        for index, child in enumerate(rest):
            if child.type in ("pipeline", "&&", "||"):
                afterwards += rest[index:]
                return
            if child.type in _REDIRECTS:
                yield from self._redirect(child, words, afterwards)
            else:
                yield from self._argument(child, words)

    def _document(self, operator: Node, parts: Sequence[Node]) -> Iterator[Step]:
        """Check that bash would end a here-document where the parser has, and expand nothing."""
        header = [part for part in parts if part.type not in ("heredoc_body", "heredoc_end")]
        if not header or parts[-1].type != "heredoc_end":
            yield Unknown()
            return
        yield from self._spacing(header, lexical.BETWEEN_WORDS, may_touch=True)
        start = re.fullmatch(r"(['\"]?)([\w.-]+)\1", text_of(header[0]))
        first, *lines = self.between(header[-1].end_byte, parts[-1].end_byte).split("\n")
        if operator.type == "<<-":
            lines = [line.lstrip("\t") for line in lines]
        heading = self.between(operator.end_byte, header[-1].end_byte)
        ends_there = (
            start is not None
            and lines[-1:] == [start[2]]
            # Inside `$(…)`, bash also stops at a line such as `EOF)`.
            and not any(line.startswith(start[2]) for line in lines[:-1])
            and self.source[parts[-1].end_byte :][:1] in b"\n"
        )
        if not ends_there or first.strip(" \t") or "\n" in heading or "<<" in heading:
            yield Unknown()
        body = "\n".join(lines[:-1])
        if not re.search(r"['\"\\]", text_of(header[0])):
            yield from [] if lexical.DOCUMENT_TEXT.fullmatch(body) else lexical.expansions(body)

    def _string(self, node: Node) -> Iterator[Step]:
        kinds = ("command_substitution", "arithmetic_expansion")
        inner = [child for child in node.children if child.type in kinds]
        edges = [node.start_byte + 1]
        for child in inner:
            edges += [child.start_byte, child.end_byte]
            yield from self.steps(child)
        edges.append(node.end_byte - 1)
        for text in map(self.between, edges[::2], edges[1::2]):
            if not lexical.QUOTED_TEXT.fullmatch(text):
                yield from lexical.expansions(text)

    def _arithmetic(self, node: Node, expression: str) -> Iterator[Step]:
        steps = None if text_of(node).startswith("$[") else lexical.arithmetic(expression)
        yield from lexical.expansions(expression) if steps is None else steps

    def _loop(self, node: Node) -> Iterator[Step]:
        keyword, second, *_, body = node.children
        if node.type == "c_style_for_statement":
            head = self.between(second.end_byte, body.start_byte).rstrip("; \t\n")
            yield from self._arithmetic(node, head.removesuffix("))"))
            yield from self.steps(body)
            return
        if node.type == "for_statement":
            values = node.children_by_field_name("value")
            yield from self._spacing(values, lexical.BETWEEN_WORDS)
            counts = keyword.type == "for" and all(_is_number(text_of(v)) for v in values)
            yield Assign(text_of(second), counts and bool(values))
        yield self._inside(node)

    def _test(self, node: Node) -> Iterator[Step]:
        parts = list(_operands(node))
        yield from self._spacing(parts, lexical.BETWEEN_WORDS)
        words: list[Word] = []
        for index, part in enumerate(parts):
            yield from self._word(part, words)
            if not part.is_named:
                words[-1] = Word(part.type, part.type, fixed=True)
            if parts[0].type == "[":
                # This one is a plain command, so bash reads `>` or `||` in it as anywhere else.
                yield from [Unknown()] * bool(not part.is_named and set(part.type) - set("[]!="))
            elif text_of(part) in _COMPARES_NUMBERS:
                for operand in parts[index - 1 : index + 2 : 2]:
                    yield from self._arithmetic(operand, text_of(operand).strip('"'))
        yield Run(tuple(words))


def _has_document_and_more(substitution: Node) -> bool:
    """After a here-document in a substitution, bash 5.2 loses a `;` and joins two commands."""
    first, *others = substitution.named_children or [substitution]
    alone = not others and first.type == "redirected_statement"
    if alone and first.children[0].type == "command":
        return False
    return bool(re.search(r"(?<!<)<<(?!<)", text_of(substitution)))


def _operands(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield from _operands(child) if child.type in _EXPRESSIONS else [child]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+|\{[0-9]+\.\.[0-9]+\}|\$\(\([^()]*\)\)", text))


def _opening(number: str, operator: str, target: Word) -> Iterator[Step]:
    # Bash can reopen standard output by name, so a file that is put there to read can be written.
    onto_output = number in ("1", "2") or (operator == ">&" and not number)
    if operator in ("<&", ">&") and re.fullmatch(r"[0-9]+-?|-", target.value or ""):
        yield from [Unknown()] * (onto_output and target.value not in ("1", "2", "-"))
    elif operator == "<":
        yield Open("edit" if onto_output else "read", target)
    elif operator != "<<<":
        # Bash expands the word after `>&` a second time.
        twice = operator == ">&" and not re.fullmatch(r"[\w./-]+", target.value or "")
        yield from [Unknown()] * twice
        yield Open("edit", target)
