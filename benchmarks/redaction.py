"""Redact the source files of installed packages, and count those whose code changed.

    python benchmarks/redaction.py [FOLDER ...] [--show 200]

Python's tokenizer and Pygments' lexers for C and JavaScript say what is a string or a comment.
`--show` prints a random sample of the matches, to be checked for false marks.
"""

import argparse
import ast
import io
import random
import re
import sysconfig
import tokenize
import warnings
from collections import Counter
from pathlib import Path

from pygments.lexers import CLexer, JavascriptLexer
from pygments.token import Comment, String

from dataledger.text import pii
from dataledger.text.batch import Texts

LEXERS = {".c": CLexer, ".h": CLexer, ".js": JavascriptLexer}


def python_code(source):
    """The tokens outside strings and comments, or None if the file does not parse."""
    try:
        ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    literal = ("STRING", "COMMENT", "FSTRING_MIDDLE")
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [each.string for each in tokens if tokenize.tok_name[each.type] not in literal]


def code_of(suffix, source):
    if suffix == ".py":
        return python_code(source)
    tokens = LEXERS[suffix]().get_tokens(source)
    return [
        re.sub(r'"[^"]*"', "", text)  # The lexer does not look into a #define.
        for kind, text in tokens
        if kind in Comment.Preproc or (kind not in String and kind not in Comment)
    ]


def sources(folders):
    seen = set()
    for path in (path for folder in folders for path in sorted(folder.rglob("*.*"))):
        if path.suffix in (".py", *LEXERS) and path.is_file():
            source = path.read_text(encoding="utf-8", errors="replace")
            if hash(source) not in seen:
                seen.add(hash(source))
                yield path, source


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[sysconfig.get_path("purelib")])
    parser.add_argument("--show", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    files, redacted, damaged, matches = Counter(), Counter(), Counter(), []
    for path, source in sources(map(Path, arguments.folders)):
        data = source.encode()
        files[path.suffix] += 1
        if spans := pii.find(Texts.of_bytes([data])).get(0):
            redacted[path.suffix] += 1
            matches += [
                (span.kind, data[max(0, span.start - 40) : span.end + 10]) for span in spans
            ]
            before = code_of(path.suffix, source)
            if before and before != code_of(
                path.suffix, pii.redacted(data, spans, Counter()).decode()
            ):
                damaged[path.suffix] += 1
                print(f"The code of {path} changed.")
    for kind, text in random.Random(0).sample(matches, min(arguments.show, len(matches))):
        print(kind, repr(text.decode(errors="ignore")))
    for suffix, count in files.items():
        print(
            f"{suffix}: {count:,} files, {redacted[suffix]:,} redacted, {damaged[suffix]} damaged"
        )


if __name__ == "__main__":
    main()
