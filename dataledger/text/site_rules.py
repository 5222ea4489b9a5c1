"""A site's robots.txt (RFC 9309) and its tdmrep.json (W3C's TDM Reservation Protocol)."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from protego import Protego

ROBOTS, TDMREP = "/robots.txt", "/.well-known/tdmrep.json"
_FILE = re.compile(r"(?i:https?)://[^/?#]+(/robots\.txt|/\.well-known/tdmrep\.json)(?:[?#]|$)")
_MOST_CHARACTERS = 1 << 20
_IGNORED = re.compile(r"(?im)^[ \t]*(?:#|sitemap).*\n?|[ \t]*#.*")
_AGENT = re.compile(r"(?im)^[ \t]*user[- ]?agent[ \t]*:[ \t]*([\w*-]*).*")
_REDIRECT, _UNNAMED = "redirect", "an-agent-that-no-site-names"
_PORTS = {"http": 80, "https": 443}


def file_at(url: str | None) -> str | None:
    """ROBOTS or TDMREP, if that is what a URL is the address of."""
    match = url and _FILE.match(url)
    return match[1] if match else None


def as_kept(file: str, text: str, date: str, status: str) -> str:
    """A file's rules without its comments, below a line with its date. An error page has none."""
    rules = text[:_MOST_CHARACTERS].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    rules = _IGNORED.sub("", rules) if file == ROBOTS else rules
    is_unknown = status.startswith("5") or status == "429"
    return f"{'' if is_unknown else date}\n{_REDIRECT if status.startswith('3') else rules}"


class Origin(NamedTuple):
    """What one file speaks for. `port` is None if it is the scheme's usual one."""

    scheme: str
    host: str
    port: int | None


def origin_of(url: str) -> Origin | None:
    return _origin_at("/".join(url.split("/", 3)[:3]))


@lru_cache(4096)
def _origin_at(url: str) -> Origin | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if host := (parts.hostname or "").rstrip("."):
            host = host if host.isascii() else host.encode("idna").decode()
            return Origin(
                parts.scheme, host, None if parts.port == _PORTS.get(parts.scheme) else parts.port
            )
    return None


class _Robots:
    def __init__(self, text: str, agents: Collection[str]) -> None:
        self._text, self._agents = text, agents

    @cached_property
    def _parsed(self) -> tuple[Protego, list[str]]:
        """Protego takes a group for `gpt` to be GPTBot's too, and the RFC does not."""
        named = {token.lower() for token in _AGENT.findall(self._text)}.intersection(self._agents)

        def exact(line: re.Match[str]) -> str:
            token = line[1].lower()
            return f"user-agent: {token if token in named or token == '*' else 'other'}"

        unnamed = [_UNNAMED] * (len(named) < len(self._agents))
        return Protego.parse(_AGENT.sub(exact, self._text)), [*sorted(named), *unnamed]

    def barred(self, url: str) -> str | None:
        """The first agent that may not fetch a URL; `*` for those that the file does not name."""
        rules, agents = self._parsed
        agent = next((agent for agent in agents if not rules.can_fetch(url, agent)), None)
        return "*" if agent == _UNNAMED else agent


def _locations(text: str) -> Iterator[tuple[Protego, bool]]:
    """Each rule of a tdmrep.json, as a pattern of robots.txt, and whether it reserves."""
    try:
        rules = json.loads(text)
    except (ValueError, RecursionError):
        return
    for rule in rules if isinstance(rules, list) else [rules]:
        if isinstance(rule, dict) and isinstance(location := rule.get("location"), str):
            pattern = Protego.parse(f"user-agent: *\ndisallow: {''.join(location.split())}")
            yield pattern, rule.get("tdm-reservation") in (1, "1")


class Rules(NamedTuple):
    """What the files of one origin say. Either list is empty if it has no such file."""

    robots: list[_Robots]
    tdmreps: list[list[tuple[Protego, bool]]]

    def barred_agent(self, url: str) -> str | None:
        for file in self.robots:
            if agent := file.barred(url):
                return agent
        return None

    def reserves(self, url: str) -> bool:
        """The first rule that matches decides."""
        return any(
            next((own for pattern, own in rules if not pattern.can_fetch(url, "*")), False)
            for rules in self.tdmreps
        )


class Site:
    """The files of one host, with and without its www. Of each origin's, the newest count."""

    def __init__(self, files: Iterable[tuple[str, str]], agents: Collection[str]) -> None:
        """`files` has each one's URL, and its text as it is kept."""
        versions: defaultdict[tuple[str | None, Origin | None], set[str]] = defaultdict(set)
        for url, kept in files:
            versions[file_at(url), origin_of(url)].add(kept)
        self._texts = {}
        for key, own in versions.items():
            dated = [kept.partition("\n")[::2] for kept in sorted(own)]
            self._texts[key] = [text for date, text in dated if date == max(dated)[0]]
        self._agents = agents
        self._rules: dict[Origin | None, Rules] = {None: Rules([], [])}

    def _texts_for(self, file: str, origin: Origin) -> list[str]:
        """A site that redirects, or was fetched by one scheme alone, has one file for both."""
        own = self._texts.get((file, origin), [])
        if own and own != [_REDIRECT]:
            return own
        return [
            text
            for (kind, other), texts in self._texts.items()
            if kind == file and other and (own or other[1:] == origin[1:])
            for text in texts
            if text != _REDIRECT
        ]

    def rules_for(self, url: str) -> Rules:
        if (origin := origin_of(url)) and origin not in self._rules:
            self._rules[origin] = Rules(
                [_Robots(text, self._agents) for text in self._texts_for(ROBOTS, origin)],
                [list(_locations(text)) for text in self._texts_for(TDMREP, origin)],
            )
        return self._rules[origin]
