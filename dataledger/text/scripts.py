"""What parts words and ends sentences in the scripts that do not use ASCII for it."""

import re

WORD_SEPARATORS = "\u00a0\u0f0b\u0f0c\u1361\u1680\u16eb\u200b\u3000"
"""No-break space; Tibetan's tsheg; Ethiopic's, Ogham's and Runic's dividers; two other spaces."""
SENTENCE_ENDS = "。！？｡।॥؟۔։።፧፨།༎။។៕᠃᠉᙮܀܁܂꓿꘎꧉᭞᱾"
"""Of Chinese and Japanese, Indic scripts, Arabic, Armenian, Ethiopic, Tibetan, Burmese and more."""
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
"""Thai, Lao, Burmese, Khmer, kana and Han, as ranges for a pattern."""
_APART = rf"\s{WORD_SEPARATORS}"
WORD = re.compile(rf"[{UNSPACED}][{_APART}]*|[^{_APART}{UNSPACED}]+[{_APART}]*|[{_APART}]+")
"""A word with what parts it from the next; in a script without spaces, a character."""
