"""An HTML page's text is what a reader sees."""

import pytest

from dataledger.readers.html import decoded, page

pytest.importorskip("resiliparse")
TEX = '<annotation encoding="application/x-tex">mc^2</annotation>'
MATHML = "<mi>m</mi><msup><mi>c</mi><mn>2</mn></msup>"
STORY = "<h1>Ferry</h1><p>The harbour ferry changed its timetable this spring, to our regret.</p>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>3</sup>, 10<sup>−9</sup>, H<sub>2</sub>O", "10³, 10⁻⁹, H₂O"),
        ("x<sup>n+1</sup> a<sub>i</sub> 1<sup>st</sup>", "x^{n+1} a_i 1st"),
        ('in 1990<sup><a href="#n">4</a></sup> 1991<sup>[5]</sup>', "in 1990[4] 1991[5]"),
        ("<b>漢</b>字 <i>€</i>5 <i>&euro;</i>6 x<sup>&minus;</sup>", "漢字 €5 €6 x⁻"),
        ("$<del>10</del>8 <q>now</q>", "$~~10~~8 “now”"),
        ("<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby>", "漢(kan)"),
        (
            f'<span class="katex"><span class="katex-mathml"><math>{MATHML}{TEX}</math></span>'
            '<span class="katex-html">mc2</span></span>',
            "$mc^2$",
        ),
        (
            '<span class="MathJax_Preview">a2</span><script type="math/tex; mode=display">a^2</script>',
            "$$a^2$$",
        ),
        (
            '<span class="mwe-math-element"><span style="display: none;">'
            r'<math alttext="{\displaystyle r^2}"></math></span><img alt="r^2"></span>',
            "$r^2$",
        ),
        (f"<math>{MATHML}<mfrac><mn>1</mn><mn>2</mn></mfrac></math>", r"$mc^2\frac{1}{2}$"),
        ('<img class="latex" alt="e^x">', "$e^x$"),
    ],
)
def test_inline_markup_keeps_its_meaning(markup, text):
    assert page(f"<article><p>See {markup} here.</p></article>")["text"] == f"See {text} here."


@pytest.mark.parametrize(
    "around",
    [
        "<aside><article>{}</article></aside>",
        "<aside>{}</aside>",
        "<p>Hi</p><div class='sidebar'><main>{}</main></div>",
        "<form>{}</form>",
    ],
)
def test_an_article_is_found_wherever_it_stands(around):
    text = page(f"<nav><a href='/'>Home</a></nav>{around.format(STORY)}")["text"]
    assert "changed its timetable" in text
    assert "Home" not in text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "“yes” – €5"),
        ("us-ascii", "cp1252", "café"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("euc-kr", "cp949", "똠방각하"),
        ("gb2312", "gb18030", "朱镕基€"),
        ("x-sjis", "cp932", "①髙"),
        ("tis-620", "cp874", "“ไทย”"),
        ("iso-8859-9", "cp1254", "“İ”"),
        ("iso-8859-1", "utf-8-sig", "café"),
    ],
)
@pytest.mark.slow
def test_pages_are_decoded_as_browsers_do(ledger, tmp_path, label, codec, text):
    assert decoded(text.encode(codec), label) == text
    assert page(f"<p>{text}</p>".encode(codec), label)["text"] == text
    (file := tmp_path / "a.html").write_bytes(f"<meta charset={label}><p>{text}</p>".encode(codec))
    ledger.ingest(file, name="a", tokenizer="bytes")
    assert ledger.sql("SELECT text FROM documents") == [{"text": text}]
