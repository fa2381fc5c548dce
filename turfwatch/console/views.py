"""Renders the templates. They escape every value, and a link from a post is a link only if it is http or https."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from datetime import UTC
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import regex
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from detector.claims.records import Poster
from detector.records.snapshots import Node
from turfwatch.console import phrases
from turfwatch.console.cases import Brief, Case, Post
from turfwatch.console.figures import spread
from turfwatch.console.figures.group import draw_group
from turfwatch.console.figures.tree import draw_tree
from turfwatch.console.figures.volume import draw_volume

STATIC = Path(__file__).with_name("static")

_WEB_LINK = re.compile(r"https?://[^\s\x00-\x1f\x7f]{1,2000}", re.IGNORECASE)
_NAMED = regex.compile(r"(https?://[^\s<>\"…]*[^\s<>\".,;:!?)…]|(?<!\w)@\w(?:[\w.-]*\w)?|(?<![\w&/])#\w+)")
# Overrides make text read as what it is not. Right-to-left scripts need none: each post is set in its own direction.
_OVERRIDES = re.compile("[\x00\u202a-\u202e\u2066-\u2069]")
_ENTITY = re.compile(r"&(?=#?\w+;)")
_MARKDOWN = regex.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|(?<=^ ?)([-+>=]|#(?=#* ))|(?<=^ ?\d+)[.)](?= )")


class Links:
    """Where a name, a post or a case leads in the running console."""

    live = True

    def case(self, brief: Brief) -> str | None:
        return phrases.case_path(brief)

    def cascade(self, cascade: str, case: str | None = None) -> str | None:
        return f"/cases/{quote(case, safe='')}" if case else self.look_up("post", cascade)

    def look_up(self, subject: str, query: str) -> str | None:
        return None if query == phrases.UNKNOWN_ACCOUNT else f"/{subject}?{urlencode({'q': query})}"


class Anchors(Links):
    """In a page that stands alone, a case leads to its evidence if that is on the page, and nothing else leads on."""

    live = False

    def __init__(self, shown: Container[str] = ()) -> None:
        self._shown = shown

    def case(self, brief: Brief) -> str | None:
        return self.cascade("", brief.id)

    def cascade(self, cascade: str, case: str | None = None) -> str | None:
        return f"#{case}" if case and case in self._shown else None

    def look_up(self, subject: str, query: str) -> str | None:
        return None


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def render_standalone(template: str, **values: Any) -> str:
    """A page that needs no other file."""
    return render(template, stylesheet=Markup((STATIC / "evidence.css").read_text("utf-8")), **values)


def render_markdown(template: str, **values: Any) -> str:
    return _environment(_as_markdown).get_template(template).render(values).strip() + "\n"


def is_web_link(url: str | None) -> bool:
    return bool(url and _WEB_LINK.fullmatch(url))


def pieces(text: str) -> list[tuple[str | None, str]]:
    """A text cut at its links, accounts and tags. Each of those comes with the page that looks it up."""
    subjects = {"h": "link", "@": "account", "#": "search"}
    return [(subjects[piece[0]] if at % 2 else None, piece) for at, piece in enumerate(_NAMED.split(text))]


def weighed_replies(case: Case) -> list[tuple[Node, float, bool]]:
    """The replies that the judge scored one by one, the most suspect first: (reply, probability, linked)."""
    if not case.snapshot or not case.verdict:
        return []
    nodes = {node.id: node for node in case.snapshot.nodes[1:]}
    chains = [chain for chain in case.verdict.subchains if chain.node in nodes]
    scored = [(nodes[chain.node], chain.probability, chain.linked) for chain in chains if chain.probability is not None]
    return sorted(scored, key=lambda reply: -reply[1])


def by_post(posters: Iterable[Poster], named: dict[str, Post]) -> list[list[Poster]]:
    """A post's author and its reposters together, so that its words are shown once."""
    together = defaultdict(list)
    for poster in posters:
        together[named[poster.event].cascade].append(poster)
    return list(together.values())


def _shown(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _OVERRIDES.sub("", value)
    return round(value, 2) if isinstance(value, float) else value


def _as_markdown(value: Any) -> Any:
    """On one line, and with nothing in it that Markdown would take for a link, an image, a heading or HTML."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = _ENTITY.sub("&amp;", re.sub(r"\s+", " ", _shown(value))).replace("<", "&lt;")
    return Markup(_MARKDOWN.sub(r"\\\g<0>", text))


@cache
def _environment(finalize: Callable[[Any], Any] = _shown) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for filter_ in ("number", "counted", "score", "span", "moment", "window", "features", "feature_title", "clip"):
        environment.filters[filter_] = getattr(phrases, filter_)
    environment.filters.update(
        headline=phrases.headline,
        file_name=lambda path: Path(path).name,
        link_target=lambda url: Markup(quote(url, safe="%/:?#@!$&*+,;=")),
    )
    environment.tests["web_link"] = is_web_link
    environment.globals.update(
        draw_tree=draw_tree,
        draw_group=draw_group,
        draw_volume=draw_volume,
        UTC=UTC,
        clock=phrases.clock,
        standing=phrases.standing,
        spread=spread,
        name=phrases.name,
        title=phrases.title,
        weighed_replies=weighed_replies,
        pieces=pieces,
        by_post=by_post,
        METHODS=phrases.METHODS,
    )
    return environment
