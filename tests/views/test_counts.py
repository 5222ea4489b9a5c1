"""Follow the viewer's links: each count is its list's, and held-out text is labelled and logged."""

import re
from collections import Counter
from html import unescape
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import pytest
from conftest import column
from everything import COMMON, LAO, client_of, words_of

pytestmark = [pytest.mark.xdist_group("viewer"), pytest.mark.slow]
LINK = re.compile(r'(?s)<a ([^>]*?)href="([^"#]+)[^"]*"[^>]*>(.*?)</a>')


def links(address, page):
    """Each link's address, and its count if it has one."""
    for kind, target, inner in LINK.findall(page):
        parts = urlsplit(urljoin(address, unescape(target)))
        query = urlencode(sorted(parse_qsl(parts.query, keep_blank_values=True)))
        number = re.search(r'class="number">([\d,]+)', inner) if "counted" in kind else None
        count = number[1] if number else inner if "count" in kind else None
        yield f"{parts.path}?{query}", count and int(count.replace(",", ""))


def kind_of(address):
    """Pages of one kind differ only in which document, run or value they are of."""
    parts = urlsplit(address)
    named = (
        f"{k}={v}" if k in ("show", "reason", "change", "verdict") else k
        for k, v in parse_qsl(parts.query, True)
    )
    return parts.path, *named


@pytest.mark.parametrize("depth", [1, pytest.param(2, marks=pytest.mark.soak)])
def test_every_count_and_every_held_out_text(full, tmp_path, depth):
    """Every count of a page that is no list is followed; and of lists' filters, one of each kind."""
    client, totals, kinds, counted = client_of(full, tmp_path), {}, set(), Counter()
    held_out = {
        text[21:50]
        for text in column(
            full, "SELECT text FROM documents WHERE split <> 'train' AND source_id LIKE 'w%'"
        )
    }
    held_out |= {
        text[:40] for text in column(full, "SELECT text FROM docs('demo') WHERE split <> 'train'")
    }
    held_out = {" ".join(text.split()) for text in held_out}
    waiting = [
        (address, None, 0) for address in ("/?", "/datasets/news/records?show=removed&q=story")
    ]
    while waiting:
        address, count, filters = waiting.pop(0)
        if address not in totals:
            response = client.get(address)
            assert response.status_code == 200, (address, words_of(response.text))
            said = words_of(response.text)
            total = re.search(r'id="total">(?:1–([\d,]+)|0) of ([\d,]+)', response.text)
            totals[address] = total and int(total[2].replace(",", ""))
            if total:
                rows = len(
                    re.findall(
                        r'<section class="hit"|<td class="run"|<li><a href="[^"]*/record\?',
                        response.text,
                    )
                )
                assert rows == int(total[1] or 0) == min(totals[address], 50), address
            is_audit = address.startswith("/audits") and totals[address]
            if is_audit or any(text in said for text in held_out):
                names = re.search(r"Held-out text of (.*?)\. Reading it", said)
                assert names, (address, [text for text in held_out if text in said])
                assert set(names[1].split(", ")) <= set(
                    column(full, "SELECT eval_set FROM access_log WHERE purpose LIKE '%viewer%'")
                )
                counted["held out"] += 1
            for target, number in links(address, response.text):
                deeper = filters + (urlsplit(target).path == urlsplit(address).path)
                kind = (
                    kind_of(target)
                    if deeper < 1 or depth > 1
                    else (kind_of(target)[1:], number is None)
                )
                is_new = kind not in kinds and deeper <= depth
                if is_new or (number is not None and (not deeper or target in totals)):
                    kinds.add(kind)
                    waiting.append((target, number, deeper))
        if count is not None:
            assert totals[address] == count, address
            counted[urlsplit(address).path.split("/")[1]] += 1
    assert (
        counted["datasets"] > 300
        and counted["held out"] > 10
        and counted["audits"]
        and counted["runs"]
    )


def test_the_totals_are_those_of_sql(full, tmp_path):
    client = client_of(full, tmp_path)
    for address, query in {
        "web/records?source=news": "docs('web') WHERE source = 'news'",
        "web/records?source=&split=test": "docs('web:test') WHERE source ISNULL",
        "blend/records?part=web": "docs('blend') WHERE part = 'web'",
        "odd/records?score=digits&least=0,01": "scores WHERE revision = rev('odd') AND value >= 0.01",
        f"odd/records?q={LAO[:9]}": f"docs('odd') WHERE contains(text, '{LAO[:9]}')",
        f"odd/records?q={COMMON[:20].upper()}": f"docs('odd') WHERE contains(text, '{COMMON[:20]}')",
        "web/records?q=W12": "docs('web') WHERE source_id LIKE 'w12%'",
        "news/records?show=removed&q=share this": "docs('web') WHERE source IS DISTINCT FROM 'news' AND text LIKE '%Share%'",
    }.items():
        [count] = column(full, f"SELECT count(*) FROM {query}")
        assert count and f" of {count}</b>" in client.get(f"/datasets/{address}").text, address
