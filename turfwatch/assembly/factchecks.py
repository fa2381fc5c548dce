"""Adds fact checks to a folder, fetches the public feed of them, and matches texts against them."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from detector.claims.languages import could_be_in, is_english
from detector.claims.records import Match
from detector.claims.spaces import Space, Vector
from detector.claims.words import statement
from detector.errors import TurfwatchError
from detector.records.base import encode
from detector.records.events import Rejected
from detector.records.examples import Encoder
from index.download import fetch
from index.factchecks.search import MATCHES, CheckSearch
from index.factchecks.store import Check, CheckStore
from streams.readers.options import MIB, ReadOptions
from turfwatch.assembly.check_files import Undated, Unread, read_checks

FEED = "https://storage.googleapis.com/datacommons-feeds/claimreview/latest/data.json"
CREDIT = """\
The ClaimReview feed is compiled by Data Commons (https://datacommons.org/factcheck/download) under CC BY.
Each review stays its publisher's work: credit and link it."""
MAX_FEED_BYTES = 2048 * MIB  # It is about 200 MB.
MAX_CHECKS = 1_000_000
REJECTED_FILE = "rejected.jsonl"
SAVED_EVERY = 1000
MATCHED_TOGETHER = 256

# A tweet that is copied from a page that embeds it ends so: "— Name (@handle) January 6, 2020".
_SIGNED = re.compile(r"\) (\w+ \d\d?, \d{4})\W*$")

Progress = Callable[[str, int, int | None], None]


class Wanted(NamedTuple):
    languages: tuple[str, ...] = ()
    since: date | None = None
    across_languages: bool = False

    def admits(self, check: Check) -> bool:
        """What cannot be told is let in."""
        if self.since and check.date and check.date < self.since.isoformat():
            return False
        return not self.languages or could_be_in(self.languages, check.said, check.lang)

    def spaces(self, check: Check) -> set[Space]:
        return {check.space, Space.MULTILINGUAL} if self.across_languages else {check.space}


@dataclass
class Added:
    new: int = 0
    changed: int = 0
    known: int = 0
    filtered: int = 0
    total: int = 0  # In the folder now.
    rejected: list[Rejected] = field(default_factory=list)
    undated: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


def add_checks(
    paths: Sequence[Path],
    folder: Path,
    encoders: Mapping[Space, Encoder],
    wanted: Wanted,
    options: ReadOptions,
    progress: Progress,
) -> Added:
    """Only what is new or changed is embedded, and it is saved as it goes: after a stop, run it again."""
    added = Added()
    checks = _gather(paths, wanted, options, added, progress)
    if not checks and not added.filtered:
        faults = added.unread or [str(bad) for bad in added.rejected[:1]]
        raise TurfwatchError("found no fact checks" + (f": {faults[0]}" if faults else ""))
    with closing(CheckStore(folder, create=True)) as store:
        (folder / REJECTED_FILE).unlink(missing_ok=True)
        if added.rejected:
            (folder / REJECTED_FILE).write_bytes(b"".join(encode(bad) + b"\n" for bad in added.rejected))
        work: list[tuple[Check, set[Space]]] = []
        for check in checks:
            old = store.get(check.id)
            check = _filled(check, old)
            same_words = old is not None and old.said == check.said
            lacking = {
                space for space in wanted.spaces(check) if not (same_words and store.has_vector(check.id, space))
            }
            added.new += old is None
            added.known += check == old
            added.changed += old not in (None, check)
            if lacking or check != old:
                work.append((check, lacking))
        if len(store) + added.new > MAX_CHECKS:
            raise TurfwatchError(
                f"a folder holds up to {MAX_CHECKS:,} fact checks: choose some with --language or --since"
            )
        work.sort(key=lambda one: len(one[0].claim) + len(one[0].title or ""))  # Like lengths embed faster together.
        for start in range(0, len(work), SAVED_EVERY):
            progress("Embedding", start, len(work))
            _save(work[start : start + SAVED_EVERY], store, encoders)
        added.total = len(store)
    return added


def _gather(
    paths: Sequence[Path], wanted: Wanted, options: ReadOptions, added: Added, progress: Progress
) -> list[Check]:
    checks: dict[str, Check] = {}
    for count, found in enumerate(read_checks(paths, options)):
        if count % SAVED_EVERY == 0:
            progress("Reading", count, None)
        if len(checks) + len(added.rejected) > MAX_CHECKS:
            raise TurfwatchError(f"over {MAX_CHECKS:,} records: choose some with --language or --since")
        if isinstance(found, Rejected):
            added.rejected.append(found)
        elif isinstance(found, Undated | Unread):
            (added.undated if isinstance(found, Undated) else added.unread).append(found.reason)
        elif wanted.admits(found):
            checks[found.id] = _filled(found, checks.get(found.id))
        else:
            added.filtered += 1
    return list(checks.values())


def _filled(check: Check, old: Check | None) -> Check:
    """A later copy of a check wins, but does not wipe out what it leaves unsaid."""
    if old is None:
        return check
    fields: dict[str, Any] = {
        name: value or getattr(old, name) for name, value in msgspec.structs.asdict(check).items()
    }
    fields["appearances"] = tuple(dict.fromkeys(old.appearances + check.appearances))
    return Check(**fields)


def _save(work: list[tuple[Check, set[Space]]], store: CheckStore, encoders: Mapping[Space, Encoder]) -> None:
    vectors: dict[tuple[Space, str], Vector] = {}
    for space in Space:
        if checks := [check for check, spaces in work if space in spaces]:
            embedded = encoders[space].encode([check.said for check in checks])
            vectors |= {(space, check.id): vector for check, vector in zip(checks, embedded, strict=True)}
    store.put([check for check, _ in work], vectors)


def download_checks(
    url: str, folder: Path, encoders: Mapping[Space, Encoder], wanted: Wanted, progress: Progress
) -> Added:
    with tempfile.TemporaryDirectory() as scratch:
        feed = Path(scratch) / "feed.json"
        advice = "Fetch the file in a browser, and give it to `turfwatch factchecks add`"
        fetch(url, feed, MAX_FEED_BYTES, advice, partial(progress, "Downloading"))
        return add_checks([feed], folder, encoders, wanted, ReadOptions(), progress)


def match_texts(
    texts: Iterable[str], search: CheckSearch, encoders: Mapping[Space, Encoder], only: Space | None = None
) -> Iterator[list[Match]]:
    """For each text its best matches. A link to a post that a review cites is matched outright."""
    texts = iter(texts)
    while batch := list(islice(texts, MATCHED_TOGETHER)):
        said = [statement(text) for text in batch]
        spaces = [only or _space_of(one, search) for one in said]
        vectors: dict[str, Vector] = {}
        for space in set(spaces):
            some = [one for one, its in zip(said, spaces, strict=True) if its is space]
            vectors |= dict(zip(some, encoders[space].encode(some), strict=True))
        for text, one, space in zip(batch, said, spaces, strict=True):
            cited = [match for link in text.split() if "://" in link for match in search.citing(link, None)]
            found = search.ranked(one, vectors[one], space, signed_time(text)) if any(map(str.isalnum, one)) else []
            best: dict[tuple[str, str], Match] = {}
            for match in cited + found:
                best.setdefault((match.url, match.claim), match)
            yield list(best.values())[:MATCHES]


def _space_of(said: str, search: CheckSearch) -> Space:
    """English, unless the text is not or no check is."""
    english = is_english(said) is not False and search.ranker(Space.ENGLISH) is not None
    return Space.ENGLISH if english else Space.MULTILINGUAL


def signed_time(text: str) -> float | None:
    if signed := _SIGNED.search(text[-60:]):
        with suppress(ValueError):
            return datetime.strptime(signed[1], "%B %d, %Y").replace(tzinfo=UTC).timestamp()
    return None
