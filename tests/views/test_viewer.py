"""What the viewer's pages say, and its guards."""

import re
import shlex
import shutil
from collections import Counter
from html import unescape

import pytest
from click.testing import CliRunner
from conftest import column, prose
from everything import LAO, client_of, link, words_of

from dataledger import Ledger
from dataledger.cli import main

pytestmark = [pytest.mark.xdist_group("viewer"), pytest.mark.slow]


@pytest.fixture
def get(full, tmp_path):
    client = client_of(full, tmp_path)
    return lambda address, **query: client.get(address, query_string=query or None).text


def logged(ledger):
    return column(ledger, "SELECT eval_set FROM access_log")


def test_only_the_token_and_this_host_are_answered(full, tmp_path):
    client = client_of(full, tmp_path)
    assert client.get("/runs").status_code == 200 and client.post("/sql").status_code == 405
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80"):
        assert client.get("/?token=secret", headers={"Host": host}).status_code == 403
    stranger = client.application.test_client()
    for path in (
        "/",
        "/?token=",
        "/?token=sécret",
        "/sql?query=SELECT 1",
        "/static/viewer.js",
        "/none",
    ):
        assert stranger.get(path).status_code == 403


def test_its_sql_only_reads_the_ledger(full, get, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in full.path.rglob("*") if path.is_file()}

    before = files()
    (outside := tmp_path / "outside.csv").write_text("a\nprivate")
    for query in (
        f"FROM '{outside}'",
        f"FROM read_text('{outside}')",
        f"""FROM "READ_TEXT" /* hidden */ ('{full.path}/format.json')""",
        f"FROM '{full.path}/../../{tmp_path.name}/outside.csv'",
        f"COPY runs TO '{full.path}/x.csv'",
        f"WITH a AS (COPY runs TO '{full.path}/x.csv') FROM a",
        f"WITH a AS (FROM runs) COPY a TO '{full.path}/x.csv'",
        "WITH a AS (DELETE FROM runs RETURNING *) FROM a",
        "DELETE FROM runs",
        "SELECT 1; DROP TABLE runs",
        "SET enable_external_access = true",
        f"FROM enable_logging(storage = 'file', storage_path = '{full.path}/log')",
        "SELECT (FROM query('SELECT 1'))",
        "SELEKT",
    ):
        said = get("/sql", query=query)
        assert 'role="alert"' in said and "private" not in said, query
    assert files() == before


@pytest.mark.parametrize(
    ("query", "more", "shown"),
    [
        ("SELECT count(*) FROM docs('demo'); -- all of them", {}, "21"),
        ("SELECT 'costs $price' || $$ $more$$ -- $nothing", {}, "costs $price $more"),
        (
            "PIVOT (SELECT split FROM docs('demo')) ON split USING count(*)",
            {},
            "test train validation",
        ),
        ("SELECT 1 / 3", {}, "0.3333 1 row"),
        ("SELECT 1 / 3", {"exact": 1}, "0.3333333333333333"),
        ("SELECT $a || 'b'", {"$a": "a"}, "ab"),
        ("duplicate_clusters", {"$dataset": "web"}, "w2"),
    ],
)
def test_sql_as_people_write_it(get, query, more, shown):
    said = get("/sql", query=query, **more)
    assert 'role="alert"' not in said and shown in words_of(said.partition('id="result">')[2])


def test_a_query_that_reads_held_out_text_is_logged(full, get):
    for query, sets in {
        "SELECT text FROM docs('web:train')": [],
        "SELECT source, count(*) FROM docs('web') GROUP BY 1": [],
        "SELECT upper(text) FROM docs('web:test')": ["web:test"],
        "FROM docs('demo')": ["demo:test", "demo:validation"],
    }.items():
        before = len(logged(full))
        assert ("Held-out text</b>" in get("/sql", query=query)) == bool(sets), query
        assert logged(full)[before:] == sets
    assert (
        "samples/quiz.jsonl" in words_of(get("/sql", query="FROM leaks")).partition("Reading it")[0]
    )


@pytest.mark.parametrize(
    "listed",
    ["gopher/records?show=removed", "gopher/records?show=changed", "news/records?show=removed"],
)
def test_what_left_a_held_out_split_is_withheld_until_it_is_named(full, get, listed):
    texts = [text[21:50] for text in column(full, "SELECT text FROM docs('web:test')")]
    before = logged(full)
    pages = [words_of(get(f"/datasets/{listed}&offset={first}")) for first in (0, 50)]
    assert "held out: test" in "".join(pages) and not any(
        t in page for t in texts for page in pages
    )
    assert logged(full) == before
    for _ in range(2):
        named = words_of(get(f"/datasets/{listed}&split=test"))
    assert any(text in named for text in texts)
    assert logged(full)[len(before) :] in (
        ["web:test"],
        ["gopher:test", "web:test"],
        ["web:test", "gopher:test"],
        ["gopher:test"],
    )


def test_without_the_parent_a_removed_text_may_have_been_held_out(full, tmp_path):
    ledger = Ledger(shutil.copytree(full.path, tmp_path / "copy", symlinks=True))
    ledger.retire("web", force=True)
    page = client_of(ledger, tmp_path).get("/datasets/gopher/records?show=removed").text
    assert "perhaps held out" in page and "That is the story" not in page


def test_each_rule_has_a_count_and_a_filter_keeps_it(full, get):
    rules = Counter(
        column(
            full, "SELECT split_part(detail, ': ', 2) FROM removed WHERE revision = rev('gopher')"
        )
    )
    page = get("/datasets/gopher")
    assert len(rules) > 1 and all(
        f"{rule} {count}" in words_of(page) for rule, count in rules.items()
    )
    [(rule, _)] = rules.most_common(1)
    assert f'<input type="hidden" name="rule" value="{rule}">' in get(link(page, rule))


def test_a_sample_is_fair_and_has_an_address(get):
    def ids(**query):
        return re.findall(r"/record\?id=(w\d+)", get("/datasets/web/records", **query))

    drawn = Counter(each for seed in range(12) for each in ids(sample=seed))
    assert len(drawn) >= 138 and max(drawn.values()) < 12 and ids(sample=3) == ids(sample=3)
    assert len({each for first in (0, 50, 100) for each in ids(sample=1, offset=first)}) == 140


def test_a_search_of_what_a_condition_removed_marks_the_word(get):
    assert "<mark>Share</mark>" in get("/datasets/news/records", show="removed", q="share")


def test_a_threshold_gives_the_command_that_keeps_what_it_says(full, get, tmp_path):
    said = unescape(get("/datasets/odd/scores", name="digits", threshold="0,015"))
    words = shlex.split(re.search('id="command">(.*?)</code>', said)[1])
    assert not CliRunner().invoke(main, words[1:]).exit_code
    assert f"<b>{full.show('odd-digits').unique_tokens:,}</b>" in said
    assert "odd-digits-2" in get("/datasets/odd/scores", name="digits")
    assert "&gt;= 2000.0" in get("/datasets/odd/scores", name="digits", threshold="2,000")
    for address in (
        "scores?name=digits&threshold=nan",
        "scores?name=digits&as=a:b",
        "records?least=1",
    ):
        page = get(f"/datasets/odd/{address}")
        assert 'role="alert"' in page and "<form" in page and 'id="command"' not in page


def test_leaks_cuts_and_rewrites_are_marked_and_linked(get):
    audit = get(link(get("/datasets/odd"), "items.jsonl"))
    assert "1–20 of 20" in get(link(audit, "20 documents"))
    marked = "".join(re.findall("<mark>(.*?)</mark>", get(link(audit, "d23"))))
    assert marked.replace("\u0ecd\u0eb2", "\u0eb3") == LAO
    keeper = get(link(get("/datasets/odd/record", id="d21"), "where it is kept").partition("#")[0])
    assert prose(1003, 10) in re.search("<mark>(.*?)</mark>", keeper)[1]
    later = words_of(
        get(
            "/datasets/later/record",
            id=re.search(
                r"id=(w\d+)", get("/datasets/gopher/records?show=changed&reason=rewritten&q=w24")
            )[1],
        )
    )
    assert "Rewritten by no_footer, in gopher@" in later


def test_clusters_cuts_and_words_are_true_of_the_whole_revision(full, get):
    assert [each["removed"] for each in full.show("web").clusters[:2]] == [12, 3]
    assert "w2 12 w3 3" in words_of(get("/datasets/web"))
    assert "tokens of repeated passages were cut" in get("/datasets/odd")
    for address in ("/", "/runs", "/datasets/blend"):
        assert not re.search(r">\s*[DN]\s*<", get(address))


def test_two_revisions_agree_with_diff(full, get):
    for old, new in (("web", "gopher"), ("news", "web"), ("web", "blend")):
        counts, said = full.diff(old, new)["documents"], words_of(get("/compare", old=old, new=new))
        assert (
            "{added} came {removed} went {moved} moved to another split {same} stayed".format(
                **counts
            )
            in said
        )


def test_a_runs_page(full, get):
    [run] = full.sql("FROM runs WHERE run = 'spiked'")
    page = get("/runs/curves", run="spiked")
    assert f"unique tokens {run['unique_tokens']:,} {run['seen_unique_tokens']:,}" in words_of(page)
    assert prose(0, 50) in page
    step = words_of(get(link(page, "step 777")))
    assert all(row["source_id"] in step for row in full.batch("spiked", 777))
    assert '"kind":"band"' in get("/runs/curves", run="big")


def test_an_empty_ledger_says_what_to_do_and_follows_an_ingest(ledger, ingest, tmp_path):
    client = client_of(ledger, tmp_path)
    assert "dataledger ingest" in client.get("/").text and "run import" in client.get("/runs").text
    assert "dataledger fit" in client.get("/fits").text and not ledger.path.exists()
    for name in ("first", "second"):
        ingest([prose(name)], name)
        assert prose(name)[:50] in client.get(f"/datasets/{name}/records").text
