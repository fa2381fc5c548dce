"""Times as platforms write them and as people retype them. What could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from dateutil import parser

from detector.records.events import LAST_SECOND, BadEvent
from streams.readers.fields import attempt, narrow, quoted
from streams.readers.options import DateOrder, ReadOptions

FIRST_POSTS = 883_612_800  # 1998. A smaller number is more likely a count or an id than a time.
FIRST_TWEET = 1_142_899_200  # 21 March 2006.

_MONTHS = {name: f"{n:02}" for n, name in enumerate(re.findall("...", "JanFebMarAprMayJunJulAugSepOctNovDec"), 1)}
_EPOCH = datetime(1970, 1, 1)
_SNOWFLAKE_EPOCH_MS = 1_288_834_974_657

_SECONDS = re.compile(r"1\d{9}(\.\d{1,9})?", re.ASCII)
_TWITTER = re.compile(r"\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[,. '\xa0\u202f])\d{3}((?P=mark)\d{3})+(?P<fraction>[.,]\d+)?")
_EXPONENT = re.compile(r"\d([.,](?P<digits>\d+))?[eE]\+?(?P<power>\d\d?)")
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./+-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_ZONE_BEFORE_OFFSET = re.compile(r"\b(GMT|UTC) ?(?=[+-]\d)")  # dateutil would read GMT+2 as two hours west.
_ZONE_NAME = re.compile(r" (?!GMT)([A-Z]{2,4}T|MSK|(?![AP]M )[A-Z][A-Za-z. ]+ Time)$")
# Hours east of UTC, for abbreviations that mean one zone. CST, IST, BST and PST each mean several.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "WAT": 1, "SAST": 2, "EAT": 3}
_ZONES |= {"HKT": 8, "JST": 9, "KST": 9, "BRST": -2, "BRT": -3, "EDT": -4, "EST": -5, "MDT": -6, "PDT": -7}
_MIDNIGHT_BEFORE_CLOCK = re.compile(r"[T ]00:00:00(?= \d\d?:)")  # A spreadsheet's date, joined to a clock time.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 2))


def in_range(seconds: float) -> float:
    if not 0 <= seconds <= LAST_SECOND:
        raise BadEvent("the time is outside the years 1970 to 9999")
    return float(seconds) if seconds % 1 == 0 else round(seconds, 6)  # Rounding is slow, and seldom needed.


@lru_cache(maxsize=4096)  # An account's date comes with each of its tweets, and an original's with each retweet.
def twitter_time(text: str) -> float:
    """Such as "Wed Oct 10 20:19:24 +0000 2018". strptime would cost more than the rest of the tweet."""
    try:
        moment = datetime.fromisoformat(f"{text[26:]}-{_MONTHS[text[4:7]]}-{text[8:10]}T{text[11:19]}{text[20:25]}")
    except (KeyError, ValueError):
        return _any_time(text, ReadOptions(), is_date=False)
    return in_range(moment.timestamp())


def snowflake_time(id_: str) -> float:
    """When Twitter issued an id. One from before November 2010 holds no time, and gives that month."""
    if not (id_.isascii() and id_.isdigit() and len(id_) <= 19):
        raise BadEvent(f"there is no time, and the id {id_[:40]!r} does not hold one")
    return ((int(id_) >> 22) + _SNOWFLAKE_EPOCH_MS) / 1000


def read_time(text: str, options: ReadOptions, is_date: bool = False) -> float:
    """Epoch seconds, from any spelling that leaves no doubt."""
    if text[4:5] == "-" and options.timezone is UTC:  # The commonest spellings skip the slow search for others.
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return in_range(moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds())
    if _SECONDS.fullmatch(text):
        return in_range(float(text))
    return twitter_time(text) if _TWITTER.fullmatch(text) else _any_time(text, options, is_date)


@lru_cache(maxsize=8192)
def clock_time(text: str, order: DateOrder) -> float | None:
    """What a cell says, as if any clock without an offset were at UTC. None if it is no time."""
    options = ReadOptions(date_order=order)
    return attempt(lambda text: read_time(text, options), _ZONE_NAME.sub("", text[:81])) if text else None


def _any_time(text: str, options: ReadOptions, is_date: bool) -> float:
    """A clock shows one hour twice when it is put back. Such a time is taken as the first of the two."""
    text = _MIDNIGHT_BEFORE_CLOCK.sub("", narrow(text.strip())).replace(" @ ", " ")  # Kibana writes `date @ time`.
    if len(text) > 80:
        raise BadEvent(f"{quoted(text)} is not a time")
    if not _COMPACT.fullmatch(text) and (number := _number(text, is_date)) is not None:
        return _epoch(number)
    if name := _ZONE_NAME.search(text):
        text = text[: name.start()]
    try:
        moment = datetime.fromisoformat(text) if not text.isdigit() else _spelled(text, options.date_order)
    except ValueError:
        moment = _spelled(text, options.date_order)
    if moment.tzinfo is None:
        moment = _in_named_zone(moment, name[1], options.timezone) if name else moment.replace(tzinfo=options.timezone)
    return in_range(moment.timestamp())


def _in_named_zone(clock: datetime, name: str, given: tzinfo) -> datetime:
    """CST is several zones, but only one offset in the zone that the user has given."""
    if name in _ZONES:
        return clock.replace(tzinfo=timezone(timedelta(hours=_ZONES[name])))
    for fold in (0, 1) if given is not UTC else ():
        moment = clock.replace(tzinfo=given, fold=fold)
        # The zone database has dropped many abbreviations, and calls Colombia's COT "-05".
        if moment.tzname() == name or not (moment.tzname() or "").isalpha() or " " in name:
            return moment
    raise _unknown_zone(name)


def _unknown_zone(name: str) -> BadEvent:
    return BadEvent(f"the zone {name} is not the same everywhere; name it with --timezone, or write it as an offset")


def _number(text: str, is_date: bool) -> float | None:
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        # As days from 1900 these are the years 2000 to 2050. Whole ones may be seconds from a simulation's start.
        if 36_526 < number < 55_000 and (is_date or not number.is_integer()):
            raise BadEvent(f"the time {text} looks like a spreadsheet's day number; format the column as a date")
        return number
    if grouped := _GROUPED.fullmatch(text):
        fraction = grouped["fraction"] or ""
        return float(text.removesuffix(fraction).replace(grouped["mark"], "") + fraction.replace(",", "."))
    if short := _EXPONENT.fullmatch(text):
        if len(short["digits"] or "") < min(int(short["power"]), 9):
            raise BadEvent(f"the time {text} has lost its last digits; export the column again as text")
        return float(text.replace(",", "."))
    return None


def _epoch(number: float) -> float:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them puts a post in this century."""
    for unit in (1e3, 1e6, 1e9):
        if 9e8 < number / unit < 4e9:
            return in_range(number / unit)
    return in_range(number)


def order_shown(text: str) -> DateOrder | None:
    """The only order in which a date such as 25/03/2026 can be read."""
    date = _DAY_AND_MONTH.search(text[:80])
    if date is None or len(date[4]) == 2 or (int(date[1]) > 12) == (int(date[3]) > 12):
        return None
    return DateOrder.DAY_FIRST if int(date[1]) > 12 else DateOrder.MONTH_FIRST


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise _unknown_zone(name)
    return None if offset is None else timezone(timedelta(seconds=offset))  # Refuses an offset of a day or more.


@lru_cache(maxsize=1024)
def _spelled(text: str, order: DateOrder | None) -> datetime:
    spelling = _ZONE_BEFORE_OFFSET.sub("", text)
    if date := _DAY_AND_MONTH.search(spelling):
        first, second, year = int(date[1]), int(date[3]), date[4]
        if order is None and ((first != second and max(first, second) <= 12) or len(year) == 2):
            raise BadEvent(f"the day and month of {quoted(text)} are ambiguous; pass --date-order dmy or mdy")
        day, month = (first, second) if order is DateOrder.DAY_FIRST or (not order and first > 12) else (second, first)
        if month > 12:
            raise BadEvent(f"{quoted(text)} has no month {month}; check --date-order")
        spelling = spelling.replace(date[0], f"{year if len(year) == 4 else '20' + year}-{month:02}-{day:02}")
        with suppress(ValueError):
            return datetime.fromisoformat(spelling)
    try:
        # dateutil fills in what is missing. Two different fillers show whether it had to.
        one, other = (parser.parse(spelling, default=filler, tzinfos=_zone) for filler in _FILLERS)
        whole = one == other
    except BadEvent:
        raise
    except (ValueError, ArithmeticError):
        raise BadEvent(f"{quoted(text)} is not a time") from None
    if not whole:
        raise BadEvent(f"the time {quoted(text)} lacks its year, month or day")
    return one
