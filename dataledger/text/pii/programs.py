"""Tell a program from other text, and its code from its strings and comments.

One loose grammar serves Python and the languages that look like C. Settings, logs, JSON and SQL
dumps are no programs, so a value in them is redacted whether or not it has quotes.
"""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_SINGLE_LINE = rb""""(?:[^"\\\n]|\\\r\n|\\.)*+"|'(?:[^'\\\n]|\\\r\n|\\.)*+'"""
_TRIPLE = b"|".join(rb"%b(?:[^\\]|\\.)*?(?:%b|\Z)" % (each, each) for each in (b'"' * 3, b"'" * 3))
_PYTHON = re.compile(rb"#[^\n]*|%b|%b" % (_TRIPLE, _SINGLE_LINE), re.DOTALL)
_LIKE_C = re.compile(
    rb"//[^\n]*|/\*.*?(?:\*/|\Z)|#(?=[ \t#!])(?![ \t]*(?:define|if|elif)\b)[^\n]*"
    rb"|%b|%b|`(?:[^`\\]|\\.){0,4000}+`|\n=(?:head|pod|over).*?(?:\n=cut|\Z)"
    % (_TRIPLE, _SINGLE_LINE)
    + rb"|(?<=[(,=:!&|?])[ ]?/(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,400}+/",
    re.DOTALL,
)
"""Comments, strings, Perl's manuals, and regular expressions, which may hold a lone quote."""
_PYTHON_LINE = re.compile(
    rb"(?m)\n[ \t]*(?:(?:def|class|if|for|with) .{1,200}:|from \S+ import .*|import [\w., ]+)\r?$"
)
_C_LINE_START = re.compile(rb"\n[ \t]*(?://|/\*|#[ \t]*(?:include|define))")
_C_LINE_ENDS = (b";\n", b"{\n", b";\r\n", b"{\r\n")
_INTERPOLATED = re.compile(rb"(?<!\{)\{[^{}\n]{1,200}\}")
_STATEMENT = re.compile(
    rb"(?m)^[ \t]*(?:(?:import|def|class|return|package|use|using|func|fn|pub|function|const|var"
    rb"|let|static|typedef|public|assert)\b[ \t]+[\w{(*\[]|from \S+ import "
    rb"|#[ \t]*(?:include|define)\b"
    rb"|[\w.]{1,80}(?:: [\w\[\], .|]{1,80})? = (?:[\w.]{0,80}\(|[\[{])"
    rb"|[\w.]{1,80}\(.{0,400}\);?[ \t\r]*$"
    rb"|@\w)|\bfunction\b[\w ]{0,40}\(|\)[ ]?=>"
)
_KEYWORD = (
    rb"(?:and|as|assert|async|await|const|else|extends|extern|final|for|from|if|import|in|inline"
    rb"|int|is|long|new|not|of|or|public|return|static|struct|unsigned|void|while|yield)"
)
_PROSE = re.compile(
    rb"(?<![\w.])(?:(?!%b\b)[A-Za-z]++ ){4}| (?:the|to|you|your|we|at) [a-z]"
    rb"|(?:[\x80-\xff]{2,60}+ ){2}|[\x80-\xff]{30}" % _KEYWORD
)
_NO_PROGRAM = re.compile(rb"(?im)\bvalues ?\(|^\[[\w .-]{1,60}\]\r?\n[\w.-]+ ?=")
_LINES_FOR_ONE_OF_PROSE = 20


def _is_like_python(text: bytes) -> bool:
    framed = b"\n%b\n" % text  # A pattern that begins with a line end is found many times faster.
    like_c = len(_C_LINE_START.findall(framed)) + sum(map(framed.count, _C_LINE_ENDS))
    return not like_c or len(_PYTHON_LINE.findall(framed)) >= like_c


def _stretches(text: bytes) -> Iterator[tuple[int, int]]:
    """The ranges that would be code, if the text were a program."""
    at = 0
    for literal in (_PYTHON if _is_like_python(text) else _LIKE_C).finditer(text):
        start, end = literal.span()
        yield at, start
        prefix = text[max(0, start - 2) : start].lower()
        if text[start] == ord("`") or prefix.endswith((b"f", b"fr")):
            yield from (each.span() for each in _INTERPOLATED.finditer(text, start, end))
        at = end
    yield at, len(text)


def _lines(text: bytes, stretches: Iterable[tuple[int, int]]) -> Iterator[bytes]:
    """The lines of the code, with `""` for each string or comment."""
    open_line: list[bytes] = []
    for start, end in stretches:
        if (last := text.rfind(b"\n", start, end) + 1) > 0:
            yield from b'""'.join([*open_line, text[start:last]]).splitlines()
            open_line, start = [], last
        open_line.append(text[start:end])
    yield from b'""'.join(open_line).splitlines()


@dataclass(frozen=True)
class Code:
    """A program's code lies between its `bounds`: from the first to the second, and so on."""

    bounds: list[int]

    @classmethod
    def of(cls, text: bytes) -> "Code | None":
        """None if the text is no program. Of prose, only enough is read to tell that."""
        stretches, read_ahead = itertools.tee(_stretches(text))
        # A statement begins a line, or has one of these words. So this bounds the lines too.
        most_statements = 1 + sum(map(text.count, (b"\n", b"\r", b"function", b"=>")))
        lines = prose = 0
        for line in _lines(text, read_ahead):
            lines, prose = lines + 1, prose + bool(_PROSE.search(line))
            if prose * _LINES_FOR_ONE_OF_PROSE > most_statements:
                return None
        ranges = list(stretches)
        code = b'""'.join(text[start:end] for start, end in ranges)
        statements = len(_STATEMENT.findall(code))
        has_statements = statements > 3 * len(_NO_PROGRAM.findall(code))
        if has_statements and prose * _LINES_FOR_ONE_OF_PROSE <= max(lines, statements):
            return cls(list(itertools.chain.from_iterable(ranges)))
        return None

    def holds(self, place: int) -> bool:
        return bisect.bisect_right(self.bounds, place) % 2 == 1
