"""The first page: what the data holds, and what it lacks."""

from collections import Counter
from sqlite3 import Connection

from detector.records.events import Kind
from storage.sqlite import column
from turfwatch.console.search import Period, Where, all_of
from turfwatch.console.tally import Tally, tally

_MOST_READ = 100_000
_NEARLY_ALL = 0.9  # A field that so many posts have is not lacking.
_WITHOUT = {
    "text": ("Text is", "no claim can be read there"),
    "url": ("Addresses are", "those cannot be opened on the platform"),
    "followers": ("Follower counts are", "the size of an audience is unknown"),
    "account_created": ("Accounts' ages are", "new accounts cannot be told from old"),
    "reposts": ("The platform's repost counts are", "reach is only what was collected"),
    "lang": ("Languages are", "they cannot all be counted"),
}


def all_posts(db: Connection, period: Period) -> Tally:
    return tally(db, all_of(Where("NOT deletion AND NOT former"), period.events), _MOST_READ)


def topics(db: Connection) -> list[tuple[str, int]]:
    """Each topic that any claim is on, with how many are, the commonest first."""
    listed = column(db, "SELECT tags FROM cases WHERE kind = 'claim' AND row NOTNULL AND trim(tags) != ''")
    return Counter(topic.replace("_", " ") for tags in listed for topic in tags.split()).most_common()


def lacks(db: Connection, posts: Tally) -> list[str]:
    """Sentences on what cannot be known from this data."""
    if not posts.count:
        return []
    read = sum(posts.kinds.values())
    said = []
    for field, (what, so) in _WITHOUT.items():
        # Many sources give a repost no text or address of its own, and nothing is lost by that.
        expected = read - posts.kinds[Kind.REPOST] * (field in ("text", "url", "lang"))
        if (known := posts.known[field]) < _NEARLY_ALL * expected:
            said.append(f"{what} missing for {f'{1 - known / expected:.0%} of' if known else 'all'} posts, so {so}.")
    if shortened := dict(posts.domains).get("t.co"):
        said.append(f"In {shortened:,} posts a link or an image is known only by X's short address, t.co.")
    if not posts.kinds[Kind.REPOST]:
        said.append("It holds no reposts, so who passed a post on is unknown.")
    answered, unseen = db.execute(
        "SELECT count(*), count(*) FILTER (WHERE NOT EXISTS "
        "(SELECT 1 FROM events WHERE id = sizes.cascade AND deletion = 0)) FROM cascade_sizes AS sizes"
    ).fetchone()
    if unseen:
        said.append(
            f"Of {answered:,} posts that were reposted or answered, {unseen:,} are not in the data themselves, "
            "so their times are unknown and their words may be cut short."
        )
    if posts.known["time_precision"] > (1 - _NEARLY_ALL) * read:
        said.append("Its times are not given to the second, so who was first within one time stamp is unknown.")
    return said
