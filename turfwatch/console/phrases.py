"""Numbers, times and names as a person reads them."""

from datetime import UTC, datetime, tzinfo
from urllib.parse import quote

from detector.durations import parse_duration
from detector.records.alerts import Pattern
from detector.records.base import utc
from detector.records.snapshots import Features
from detector.text.tags import LINK
from turfwatch.console.cases import Brief, ClaimBrief, Post, Standing

UNKNOWN_ACCOUNT = "unknown account"
METHODS = {
    "cascade": "A post, with its reposts, replies and quotes, was built into a tree, and a judge compared it with "
    "labelled examples. Where the platform named no parent, the parent is a guess. A high score is no proof of a "
    "falsehood or of a campaign.",
    "coordination": "A group's accounts did the same things at nearly the same times, more often than is usual in this "
    "data. Acting together is not in itself wrongdoing, and says nothing of who runs the accounts.",
    "claim": "A model read posts against each claim, and told those that assert it from those that deny it or are only "
    "related. Only the first kind and their reposts are counted. It misses some, can be wrong about any one post, and "
    "may count a news report that quotes the claim. A topic or a high priority does not make a claim false, and the "
    "first poster is only the first in this data.",
}

_HEADLINE_CHARS = 160
_SPANS = ((63_072_000, 31_536_000, "y"), (172_800, 86_400, "d"), (5_400, 3_600, "h"), (90, 60, "min"))

_OF_EDGES = {"depth", "breadth", "structural_virality", "avg_eigenvector_centrality"}
_FEATURES = {
    "depth": "Depth",
    "breadth": "Widest level",
    "structural_virality": "Structural virality",
    "guessed_edge_share": "Guessed edges",
    "first_delay_seconds": "First response",
    "median_delay_seconds": "Median delay",
    "peak_per_minute": "Busiest minute",
    "burstiness": "Burstiness, −1 to 1",
    "reply_share": "Replies",
    "quote_share": "Quotes",
    "distinct_account_share": "Distinct accounts",
    "new_account_share": "Accounts under 30 days",
    "verified_share": "Verified accounts",
    "median_followers": "Median followers",
    "deleted_share": "Deleted since",
    "avg_degree_centrality": "Degree centrality",
    "avg_eigenvector_centrality": "Eigenvector centrality",
}


def name(account: str | None, handle: str | None) -> str:
    return f"@{handle}" if handle else account or UNKNOWN_ACCOUNT


def author(post: Post) -> str | None:
    return name(post.account, post.handle) if post.account or post.handle else None


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def score(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    for least, length, unit in _SPANS:
        if seconds >= least or (seconds > 0 and seconds % length == 0):
            return f"{round(seconds / length, 1 if seconds < 10 * length else 0):,g} {unit}"
    return f"{round(seconds, 1 if seconds < 10 else 0):g} s"


def moment(time: datetime | float, zone: tzinfo | None = UTC) -> str:
    """With no zone, in this machine's own. A zone with no name in letters is given as UTC-04."""
    time = (time if isinstance(time, datetime) else utc(time)).astimezone(zone)
    return f"{clock(time)} {'UTC' * f'{time:%Z}'.startswith(('+', '-'))}{time:%Z}"


def clock(time: datetime, with_hour: bool = True) -> str:
    return f"{time.day} {time:%b %Y}" + f", {time:%H:%M}" * with_hour


def window(trigger: str) -> str:
    kind, _, value = trigger.partition(":")
    try:
        return {"size": lambda: counted(int(value), "post"), "age": lambda: span(parse_duration(value))}[kind]()
    except (KeyError, ValueError):
        return trigger


def features(values: Features, original_seen: bool = True) -> list[tuple[str, str]]:
    """A figure of the tree's shape is an estimate if any edge was guessed. A delay needs the original's time."""
    about = "about " if values.get("guessed_edge_share") else ""
    return [
        (title, about * (key in _OF_EDGES) + _feature(key, values[key]))
        for key, title in _FEATURES.items()
        if values.get(key) is not None and (original_seen or not key.endswith("_delay_seconds"))
    ]


def feature_title(key: str) -> str:
    return _FEATURES.get(key) or key.replace("_", " ").capitalize()


def _feature(key: str, value: float | None) -> str:
    if value is not None and key.endswith("_share"):
        return f"{value:.0%}"
    return span(value) if key.endswith("_seconds") else number(value)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def headline(text: str) -> str:
    """A post's words on one line, without its links, and cut between two words."""
    line = " ".join(LINK.sub("", text).split()) or text
    if len(line) <= _HEADLINE_CHARS:
        return line
    cut = line[:_HEADLINE_CHARS]
    return f"{cut.rpartition(' ')[0] or cut}…"


def title(brief: Brief, scored: bool = False) -> str:
    """It holds no word of a post."""
    if isinstance(brief, ClaimBrief):
        return f"A claim in {counted(brief.size, 'post')}" + f", priority {brief.priority:.0f}" * scored
    if brief.kind == "cascade":
        return f"A cascade of {counted(brief.size, 'post')}" + f", scored {score(brief.score)}" * scored
    if brief.pattern == Pattern.AUDIENCE:
        return f"An audience of {counted(brief.size, 'account')}"
    return f"{counted(brief.size, 'account')} acting together"


def standing(state: str | None, kind: str = "claim") -> str:
    """To call a claim or a group confirmed would read as a ruling on it. Only a cascade is confirmed, as a label."""
    return "Taken up" if state == Standing.CONFIRMED and kind != "cascade" else (state or "").capitalize()


def case_path(brief: Brief) -> str:
    return f"/{'claims' if brief.kind == 'claim' else 'cases'}/{quote(brief.id, safe='')}"
