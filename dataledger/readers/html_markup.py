"""Write a page's formulas and inline markup as text, before its tags are dropped."""

import re
from typing import Any, TypeAlias

Node: TypeAlias = Any
Tree: TypeAlias = Any
"""Resiliparse's, whose class names differ between its versions."""
PAD = "\ufdd0"
"""Resiliparse drops a lone character such as € or 漢, as an icon, unless this follows it."""
_LONE = re.compile(
    r">\s*+(?:[\u0800-\ud7ff\uf900-\uffff]|&(?!nbsp|#[xX][e-fE-F])#?\w{2,8};)(?=\s*+<)"
)
_FORMULAS = (".katex-display", ".katex", ".mwe-math-element", "mjx-container", "math")
"""Outer ones first, since each holds the formula twice: once to be seen, and once as MathML."""
_RENDERED_BY_MATHJAX = ".MathJax_Preview, .MathJax, .MathJax_Display, .MathJax_CHTML, .MathJax_SVG"
_PICTURED = "img.latex, img.tex, img.math, .math > img, img.mwe-math-fallback-image-inline"
_MATHML = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "munderover": "{}_{}^{}",
    "mfrac": "\\frac{}{}",
}
_RAISED = str.maketrans("0123456789+-−=()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans("0123456789+-−=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
_READS_AS_IT_IS = re.compile(r"st|nd|rd|th|e|er|re|ème|[ºª®™©*†‡]*|\[.*\]")


def padded(markup: str) -> str:
    return _LONE.sub(rf"\g<0>{PAD}", markup)


def _replace(tree: Tree, node: Node, text: str) -> None:
    if node.parent:
        node.parent.replace_child(
            tree.create_text_node(text + PAD * (len(text.strip()) == 1)), node
        )


def _as_tex(node: Node, depth: int = 0) -> str:
    """MathML that comes with no TeX."""
    children = [child for child in node.child_nodes if not child.tag.startswith("#")]
    if not children or depth > 50:
        return "" if node.tag.startswith("annotation") else str(node.text).replace(PAD, "").strip()
    parts = [_as_tex(child, depth + 1) for child in children]
    if node.tag == "msqrt":
        return f"\\sqrt{{{''.join(parts)}}}"
    if (form := _MATHML.get(node.tag)) and form.count("{}") == len(parts):
        bare = node.tag != "mfrac"
        return form.format(*(part if bare and len(part) == 1 else f"{{{part}}}" for part in parts))
    return "".join(parts)


def _in_dollars(tex: str, is_display: bool) -> str:
    tex = re.sub(r"(?s)^\{\\(?:display|text)style (.*)\}$", r"\1", tex.strip()).strip()
    return f"$${tex}$$" if is_display else f"${tex}$"


def _write_formulas(tree: Tree, body: Node) -> None:
    if scripts := list(body.query_selector_all('script[type^="math/tex"]')):
        for script in scripts:
            _replace(tree, script, _in_dollars(script.text, "display" in script["type"]))
        for rendered in list(body.query_selector_all(_RENDERED_BY_MATHJAX)):
            _replace(tree, rendered, "")
    for selector in _FORMULAS:
        for formula in list(body.query_selector_all(selector)):
            if math := formula if formula.tag == "math" else formula.query_selector("math"):
                source = math.query_selector('annotation[encoding="application/x-tex"]')
                tex = source.text if source else math.getattr("alttext") or _as_tex(math)
                is_display = selector == ".katex-display" or math.getattr("display") == "block"
                _replace(tree, formula, _in_dollars(tex, is_display))
    for picture in list(body.query_selector_all(_PICTURED)):
        if tex := (picture.getattr("alt") or "").strip("$ "):
            _replace(tree, picture, _in_dollars(tex, False))


def _shifted(node: Node) -> str:
    """A superscript or subscript: as such characters where there are any, or else as in TeX."""
    text = str(node.text).replace(PAD, "").strip()
    if _READS_AS_IT_IS.fullmatch(text) and (node.tag == "sup" or not text):
        return text
    if node.tag == "sup" and node.query_selector("a"):  # A footnote's mark.
        return f"[{text}]"
    table, sign = (_RAISED, "^") if node.tag == "sup" else (_LOWERED, "_")
    if all(ord(character) in table for character in text):
        return text.translate(table)
    return sign + (text if len(text) == 1 else f"{{{text}}}")


def write_as_text(tree: Tree) -> None:
    """Change the tree, so that 10<sup>3</sup> is not read as 103, nor a formula twice."""
    if not (body := tree.body):
        return
    _write_formulas(tree, body)
    for node in reversed(list(body.query_selector_all("sup, sub, del, s, strike, q, rp, rt"))):
        text = str(node.text)
        if node.tag in ("sup", "sub"):
            space = " " * text[-1:].isspace()
            _replace(tree, node, _shifted(node) + space)
        elif text.strip() and not node.query_selector("p, div, li, br"):
            forms = {"q": "“{}”", "rp": "", "rt": "({})"}
            _replace(tree, node, forms.get(node.tag, "~~{}~~").format(text))
