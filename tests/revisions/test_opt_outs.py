"""Opt-outs, pages' licences, and the takedown of a domain."""

import json
import random

import pytest
from conftest import column, jsonl, prose
from crawls import page, response, robots, write_crawl

from dataledger import Ledger, LedgerError
from dataledger.text.site_rules import ROBOTS, TDMREP, Site, as_kept

PLAIN = {"tokenizer": "bytes", "split": "100/0/0"}
NO_AI = "User-agent: GPTBot\nUser-agent: CCBot\nDisallow: /"


def site(file, text, agents=()):
    return Site([(f"https://example.com{file}", as_kept(file, text, "", ""))], agents)


def may_fetch(rules, agent, path):
    url = f"https://example.com{path}"
    return not site(ROBOTS, rules, [agent]).rules_for(url).barred_agent(url)


def test_the_cases_of_rfc_9309():
    rules = """User-Agent: *
Disallow: *.gif$
Disallow: /example/
Allow: /publications/

User-Agent: foobot
Disallow:/
Allow:/example/page.html
Allow:/example/allowed.gif

User-Agent: barbot
User-Agent: bazbot
Disallow: /example/page.html

User-Agent: quxbot
"""
    paths = ("/example/page.html", "/example/allowed.gif", "/example/x", "/a.gif", "/publications/")
    allowed = {
        "foobot": "YY---",
        "barbot": "-YYYY",
        "bazbot": "-YYYY",
        "quxbot": "YYYYY",
        "foobots": "----Y",
    }
    for agent, expected in allowed.items():
        assert "".join("-Y"[may_fetch(rules, agent, path)] for path in paths) == expected
    longest = "User-Agent: foobot\nAllow: /example/page/\nDisallow: /example/page/disallowed.gif"
    assert not may_fetch(longest, "foobot", "/example/page/disallowed.gif")
    assert may_fetch(longest, "foobot", "/example/page/other.gif")
    merged = "user-agent: ExampleBot\ndisallow: /foo\n\nuser-agent: ExampleBot\ndisallow: /baz"
    assert not any(may_fetch(merged, "examplebot", path) for path in ("/foo", "/baz"))
    for pattern, path in (
        ("/foo/bar?baz=quz", "/foo/bar?baz=quz"),
        ("/foo/bar?baz=https%3A%2F%2Ffoo.bar", "/foo/bar?baz=https%3A%2F%2Ffoo.bar"),
        ("/foo/bar/ツ", "/foo/bar/%E3%83%84"),
        ("/foo/bar/%62%61%7A", "/foo/bar/baz"),
        ("/path/file-with-a-%2A.html", "/path/file-with-a-*.html"),
        ("/path/foo-%24", "/path/foo-$"),
        ("/this/*/exactly$ # a comment", "/this/is/exactly"),
    ):
        assert not may_fetch(f"\ufeffuser-agent: a/1.2\r\ndisallow: {pattern}", "a", path), pattern
    assert may_fetch("user-agent: *\ndisallow: /a\nallow: /a", "a", "/a")


def test_the_cases_of_the_tdm_protocol():
    def reserved(rules, path):
        listed = json.dumps([{"location": place, "tdm-reservation": own} for place, own in rules])
        url = f"https://example.com{path}"
        return site(TDMREP, listed).rules_for(url).reserves(url)

    assert reserved([("/", 1)], "/any/page")
    three = [("/directory-a/", 1), ("/directory-b/html/", 1), ("/directory-b/images/*.jpg", 0)]
    paths = ("/directory-a/a.pdf", "/directory-b/html/a", "/directory-b/images/a.jpg", "/other")
    assert [reserved(three, path) for path in paths] == [True, True, False, False]
    assert not reserved([("/open/", 0), ("/", 1)], "/open/a")
    assert reserved([("/", 1), ("/open/", 0)], "/open/a")
    assert not reserved([("/", 2)], "/a") and not reserved([("/A", 1)], "/a")


def meta(name, content):
    return {"head": f'<meta name="{name}" content="{content}">'}


def header(name, value):
    return {"headers": [(name, value)]}


PAGES = {
    "https://a.org/1": ("noai", header("X-Robots-Tag", "noai")),
    "https://a.org/2": ("noai", header("x-robots-tag", "noindex, NoAI, noimageai")),
    "https://a.org/3": ("noai", header("X-Robots-Tag", "GPTBot: noindex, noai")),
    "https://a.org/4": ("noai", meta("ROBOTS", "index,noai")),
    "https://a.org/5": ("noai", {"head": "<META content='noai noimageai' name=ccbot>"}),
    "https://a.org/6": ("tdm_reservation", header("TDM-Reservation", "1")),
    "https://a.org/7": ("tdm_reservation", meta("tdm-reservation", "1")),
    "https://a.org/8": (None, meta("robots", "noindex, nofollow, noimageai")),
    "https://a.org/9": (
        None,
        header("X-Robots-Tag", "otherbot: noai") | meta("description", "noai"),
    ),
    "https://a.org/10": (None, header("tdm-reservation", "1") | meta("tdm-reservation", "0")),
    "https://b.org/1": ("robots_txt", {}),
    "http://b.org/2": ("robots_txt", {}),
    "https://news.b.org/": (None, {}),
    "https://b.org:8443/": (None, {}),
    "https://c.org/private/1": ("robots_txt", {}),
    "https://www.c.org/public": (None, {}),
    "https://d.org/1": ("tdm_reservation", {}),
    "https://d.org/2": (None, header("tdm-reservation", "0")),
    "https://e.org/lifted": (None, {}),
    "https://münchen.example/": ("robots_txt", {}),
}
FILES = [
    robots("https://b.org", f"# Write to jane.roe@mailbox.org\n{NO_AI}"),
    robots("https://c.org", "", status="301 Moved"),
    robots("https://www.c.org", "User-agent: *\nDisallow: /private/"),
    response(
        f"https://d.org{TDMREP}",
        '[{"location": "/", "tdm-reservation": 1}]',
        kind="application/json",
    ),
    robots("https://e.org", NO_AI, date="2023-01-01T00:00:00Z"),
    robots("https://e.org", "<h1>Not found</h1>", status="404 Not Found"),
    robots("https://xn--mnchen-3ya.example", NO_AI),
]
EXPECTED = {url: signal for url, (signal, _) in PAGES.items() if signal}


def pages():
    return [page(url, prose(n), **own) for n, (url, (_, own)) in enumerate(PAGES.items())]


def opted_out(ledger, name):
    query = "SELECT url, rule FROM removed WHERE revision = rev(?) AND reason = 'opt_out'"
    return {row["url"]: row["rule"] for row in ledger.sql(query, [name])}


def counts(ledger, name):
    query = "SELECT (signal, documents, kept_documents) FROM opt_outs WHERE revision = rev(?) ORDER BY 1"
    return column(ledger, query, name)


@pytest.mark.parametrize("seed", [0, 1])
def test_each_signal_is_found_in_any_order(ledger, tmp_path, seed, small_blocks):
    small_blocks()
    every = [*pages(), *FILES]
    random.Random(seed).shuffle(every)
    files = [write_crawl(tmp_path / f"{n}.warc.gz", every[n::3]) for n in range(3)]
    made = ledger.ingest(files, "web", **PLAIN)
    assert opted_out(ledger, "web") == EXPECTED
    assert made.documents == len(PAGES) - len(EXPECTED)
    assert made.stages["raw"]["documents"] == len(every)
    assert counts(ledger, "web") == [
        ("noai", 5, 0),
        ("robots_txt", 4, 0),
        ("tdm_reservation", 3, 0),
    ]
    tokens = "SELECT sum(strlen(text)) FROM removed WHERE reason = 'opt_out'"
    assert column(ledger, "SELECT sum(tokens) FROM opt_outs") == column(ledger, tokens)
    assert not ledger.sql("FROM removed WHERE detail LIKE '%jane%' OR text LIKE '%Disallow%'")


def test_reporting_registering_and_other_agents(ledger, tmp_path, cli):
    crawl = write_crawl(tmp_path / "crawl.warc", [*FILES, *pages()])
    only_counted = [("noai", 5, 5), ("robots_txt", 4, 4), ("tdm_reservation", 3, 3)]
    assert ledger.ingest(crawl, "web", opt_outs="report", **PLAIN).documents == len(PAGES)
    assert counts(ledger, "web") == only_counted
    assert "noai: 0 removed and 5 kept, of 20 pages checked" in cli("show", "web")
    ledger.register(crawl, "theirs", tokenizer="bytes")
    assert counts(ledger, "theirs") == only_counted
    assert len(ledger.sql("SELECT text FROM removed WHERE revision = rev('theirs')")) == len(FILES)
    ledger.ingest(crawl, "other", agents="OtherBot", **PLAIN)
    gone = opted_out(ledger, "other")
    assert (
        gone.keys() >= {"https://a.org/9", "https://c.org/private/1"}
        and "https://b.org/1" not in gone
    )


def test_the_stored_copy_of_a_registered_crawl_is_that_of_an_ingest(ledger, tmp_path):
    crawl = write_crawl(tmp_path / "crawl.warc", [*FILES, *pages()])
    ledger.ingest(crawl, "web", **PLAIN)
    ledger.register(crawl, "theirs", tokenizer="bytes")
    ledger.derive("theirs", "copy")
    assert opted_out(ledger, "copy") == opted_out(ledger, "web") != {}
    assert counts(ledger, "copy") == counts(ledger, "web")
    ledger.verify("copy")


def test_no_export_has_the_registered_pages_that_opt_out(ledger, tmp_path):
    crawl = write_crawl(tmp_path / "crawl.warc", [*FILES, *pages()])
    theirs = ledger.register(crawl, "theirs", tokenizer="bytes").revision[:12]
    ledger.ingest(jsonl(tmp_path / "books.jsonl", [prose("book")]), "books", **PLAIN)
    ledger.mix({"theirs": 1, "books": 1}, "both", tokens=1000, audit=False)
    for name in ("theirs", "both"):
        with pytest.raises(LedgerError, match=f"12 pages opt out.*derive {theirs}"):
            ledger.export(name, tmp_path / "out", "jsonl")
    assert not (tmp_path / "out").exists()
    ledger.derive(theirs, "copy")
    assert ledger.export("copy", tmp_path / "out", "jsonl")["tokens"] > 0


@pytest.mark.parametrize(
    ("header", "older", "newer"),
    [
        ("url,text,date", "2023-12-25", "2024-01-20"),
        ("URL,Text,DATE", "25/12/2023", "20/01/2024"),
        ("url,text,date", "25 Dec 2023", "20 Jan 2024"),
        ("url,text,date", "12/25/2023", "01/02/2024"),
    ],
)
def test_the_newest_copy_counts_however_its_date_is_written(ledger, tmp_path, header, older, newer):
    page = jsonl(tmp_path / "web.jsonl", [{"url": "https://a.org/1", "text": prose(1)}])
    (rules := tmp_path / "rules.csv").write_text(
        f'{header}\nhttps://a.org/robots.txt,"User-agent: *\nDisallow: /",{older}\n'
        f'https://a.org/robots.txt,"User-agent: *\nDisallow: /private",{newer}\n'
    )
    if newer == "01/02/2024":
        with pytest.raises(LedgerError, match="its date: '01/02/2024' may be day or month first"):
            ledger.ingest(page, "web", site_rules=rules, **PLAIN)
    else:
        assert ledger.ingest(page, "web", site_rules=rules, **PLAIN).documents == 1


def test_records_with_no_signals_are_not_checked(ledger, ingest, cli):
    ingest([prose(1)])
    assert counts(ledger, "web") == [
        (s, None, None) for s in ("noai", "robots_txt", "tdm_reservation")
    ]
    assert "Opt-outs: not checked" in cli("show", "web")


def test_files_that_the_user_gives_apply_to_a_table_and_replay(ledger, tmp_path):
    hosts = ("b.org", "f.org", "g.org", "h.org")
    table = jsonl(
        tmp_path / "web.jsonl",
        [{"text": prose(n), "url": f"https://{h}/a"} for n, h in enumerate(hosts)],
    )
    for host in hosts[1:3]:
        (tmp_path / "sites" / host).mkdir(parents=True)
        (tmp_path / "sites" / host / "robots.txt").write_text(NO_AI)
    rules = write_crawl(
        tmp_path / "rules.warc.gz", [*FILES, page("https://x.org/redirected", prose(9))]
    )
    made = ledger.ingest(table, "web", site_rules=[rules, tmp_path / "sites"], **PLAIN)
    assert column(ledger, "SELECT domain FROM documents") == ["h.org"]
    assert counts(ledger, "web")[:2] == [("noai", None, None), ("robots_txt", 3, 0)]
    (recipe := tmp_path / "recipe.toml").write_text(made.recipe_file)
    assert Ledger(tmp_path / "other").replay(recipe).revision == made.revision


@pytest.mark.parametrize("mode", ["remove", "report"])
@pytest.mark.parametrize("rules_first", [True, False])
def test_an_append_meets_its_parents_rules_and_its_parent_meets_its(
    ledger, tmp_path, rules_first, mode
):
    copy = page("https://mirror.org/z", prose(list(PAGES).index("https://b.org/1")))
    halves = [[*FILES, page("https://z.org/", prose(77))], pages() + [copy] * (not rules_first)]
    for number, half in enumerate(halves if rules_first else halves[::-1]):
        crawl = write_crawl(tmp_path / f"{number}.warc", half)
        ledger.ingest(crawl, "web", append=bool(number), opt_outs=mode, **PLAIN)
    with_copy = 4 + (mode == "remove" and not rules_first)
    numbers = {"noai": 5, "robots_txt": with_copy, "tdm_reservation": 3}
    assert counts(ledger, "web") == [(s, n, n * (mode == "report")) for s, n in numbers.items()]
    if mode == "remove":
        assert opted_out(ledger, "web").items() >= EXPECTED.items()
        assert not ledger.sql("FROM removed WHERE revision = rev('web') AND kept_doc_id NOTNULL")
    assert ledger.verify().ok


def test_a_pages_own_licence(ledger, tmp_path):
    commons = "https://creativecommons.org"

    def link(path, rel="license"):
        return f'<a rel="{rel}" href="{commons}/{path}">Licence</a>'

    article = json.dumps({"@type": "NewsArticle", "license": f"{commons}/licenses/by-nc/4.0/"})
    cases = [
        (
            "CC-BY-SA-4.0",
            {"foot": f"<footer>{link('licenses/by-sa/4.0/deed.ko', 'noopener license')}</footer>"},
        ),
        ("CC-BY-3.0-DE", {"foot": link("licenses/by/3.0/de/")}),
        ("CC0-1.0", {"head": f'<link rel="license" href="{commons}/publicdomain/zero/1.0/">'}),
        ("MIT", meta("dcterms.license", "https://opensource.org/licenses/MIT")),
        ("CC-BY-NC-4.0", {"head": f'<script type="application/ld+json">{article}</script>'}),
        ("CC-BY-4.0", header("Link", f'<{commons}/licenses/by/4.0/>; rel="license"')),
        (None, {"foot": link("licenses/by/4.0/", "nofollow")}),
        (None, {"foot": f"<figure><img src=a>{link('licenses/by/2.0/')}</figure>"}),
        (None, {"foot": link("licenses/by/4.0/") + link("licenses/by-nd/4.0/")}),
        (None, {"foot": link("licenses/by/2.0/kr/")}),
        (None, {"head": '<link rel="license" href="https://www.gnu.org/licenses/gpl-3.0.html">'}),
    ]
    crawl = [page(f"https://a.org/{n:02}", prose(n), **own) for n, (_, own) in enumerate(cases)]
    ledger.ingest(write_crawl(tmp_path / "crawl.warc", crawl), "web", **PLAIN)
    assert column(ledger, "SELECT license FROM documents ORDER BY url") == [own for own, _ in cases]


@pytest.mark.slow
def test_the_takedown_of_a_domain_stands(ledger, tmp_path, cli):
    def records(first, *urls):
        return [{"text": prose(first + n), "url": url} for n, url in enumerate(urls)]

    spared = ["https://notexample.org/", "https://example.org.uk/", "https://a.org/?to=example.org"]
    ledger.ingest(
        records(0, "https://www.example.org/a", "http://a.b.Example.org:80", *spared),
        "web",
        **PLAIN,
    )
    assert "Later pages of example.org" in cli(
        "takedown", "--domain", "https://Example.org/", "--reason", "asked", "--yes"
    )
    ledger.takedown(domain="bücher.example", reason="before any page came", yes=True)
    later = records(
        10,
        "example.org/new",
        "https://shop.bücher.example/",
        "https://xn--bcher-kva.example./",
        "https://ok.org",
    )
    ledger.ingest(later, "web", append=True)
    assert sorted(column(ledger, "SELECT url FROM docs('web')")) == sorted(
        [*spared, "https://ok.org"]
    )
    assert not ledger.sql("FROM removed WHERE revision = rev('web') AND text NOTNULL")

    other = Ledger(tmp_path / "other")
    other.ingest(records(20, "https://blog.example.org/", "https://fine.org/"), "theirs", **PLAIN)
    assert "a domain that was taken down" in " ".join(ledger.pull(other, with_data=True).notes)
    assert not ledger.sql("FROM documents WHERE domain = 'blog.example.org'")
    assert len(other.pull(ledger).refused) == 1
    other.takedown("refused", "a pulled takedown", yes=True)
    ledger.pull(other, with_data=True)
    assert column(ledger, "SELECT domain FROM docs('theirs')") == ["fine.org"]
    with pytest.raises(LedgerError, match="takes a name such as"):
        ledger.takedown(domain="org", reason="too wide")
