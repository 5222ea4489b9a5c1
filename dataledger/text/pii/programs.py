"""Tell a program from other text, and its code from its strings and comments.

One loose grammar serves Python and the languages that look like C. Settings, logs, JSON and SQL
dumps are no programs, so a value in them is redacted whether or not it has quotes.
"""

import bisect
import re
from dataclasses import dataclass

_SINGLE_LINE = rb""""(?:[^"\\\n]|\\\r\n|\\.)*+"|'(?:[^'\\\n]|\\\r\n|\\.)*+'"""
_TRIPLE = rb"""(?P<quotes>"{3}|'{3})(?:[^\\]|\\.)*?(?:(?P=quotes)|\Z)"""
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
    rb"(?m)^[ \t]*(?:(?:def|class|if|for|with) .{1,200}:|from \S+ import .*|import [\w., ]+)\r?$"
)
_C_LINE = re.compile(rb"(?m)[;{]\r?$|^[ \t]*(?://|/\*|#[ \t]*(?:include|define))")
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


@dataclass(frozen=True)
class Code:
    """A program's code lies between its `bounds`: from the first to the second, and so on."""

    bounds: list[int]

    @classmethod
    def of(cls, text: bytes) -> "Code | None":
        """None if the text is no program."""
        is_python = len(_PYTHON_LINE.findall(text)) >= len(_C_LINE.findall(text))
        bounds = [0]
        for literal in (_PYTHON if is_python else _LIKE_C).finditer(text):
            start, end = literal.span()
            bounds.append(start)
            prefix = text[max(0, start - 2) : start].lower()
            if text[start] == ord("`") or prefix.endswith((b"f", b"fr")):
                for expression in _INTERPOLATED.finditer(text, start, end):
                    bounds += expression.span()
            bounds.append(end)
        bounds.append(len(text))
        code = b'""'.join(text[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
        statements = len(_STATEMENT.findall(code))
        lines = code.splitlines()
        prose = sum(bool(_PROSE.search(line)) for line in lines)
        is_program = statements > 3 * len(
            _NO_PROGRAM.findall(code)
        ) and prose * _LINES_FOR_ONE_OF_PROSE <= max(len(lines), statements)
        return cls(bounds) if is_program else None

    def holds(self, place: int) -> bool:
        return bisect.bisect_right(self.bounds, place) % 2 == 1
