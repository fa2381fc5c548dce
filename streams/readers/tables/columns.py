"""Which column holds what: first as the user says, then as a known layout says, then by the usual names."""

import re
from collections.abc import Callable, Mapping, Sequence

from detector.durations import DAY
from detector.records.events import BadEvent
from streams.readers.options import LISTS, NO_COLUMN, REFERENCES
from streams.readers.rounded_ids import is_float, is_zeroed
from streams.readers.tables.clock import column_precision, holds_times, names_its_zone, same_times
from streams.readers.tables.column_names import (
    DISPLAY_NAMES_RANK,
    NAMES,
    OF_ANOTHER,
    bare_name,
    column_name,
    fields_named,
)
from streams.readers.tables.layouts import OWN, UNKNOWN, layout_of
from streams.readers.tables.sample import Column, Sample, fits

# What a row is and answers. A known export says so in its own columns, or not at all.
_STRUCTURE = (*REFERENCES, "references", "kind", "is_repost", "is_reply", "is_quote", "original_handle")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AP]M)?( ?(Z|UTC|[+-]\d\d:?\d\d))?", re.IGNORECASE)
_ZONE = re.compile(r"UTC|[A-Z]{2,4}T|MSK|[+-]\d\d(:?\d\d)?|[A-Z][A-Za-z. ]+ Time")


class Doubt(BadEvent):
    """The columns cannot be trusted. Each of `mends` is a `--columns` that may settle it."""

    def __init__(self, reason: str, mends: Sequence[Mapping[str, str]] = ()) -> None:
        super().__init__(reason)
        self.mends = mends


class Columns:
    """A field can have several: a row takes the first that is not blank, or joins them if they hold lists."""

    def __init__(self, sample: Sample, mapped: Mapping[str, str]) -> None:
        """Raises `Doubt` where two columns could be the id, the author or the time."""
        self.sample, self.mapped = sample, mapped
        self.layout = layout = layout_of(column.name for column in sample.columns)
        self.chosen = {field: self._as_mapped(field, name) for field, name in mapped.items() if name != NO_COLUMN}
        settled, free = {*mapped}, self.unused()
        for field in (field for field in layout.columns if field not in mapped):
            names = layout.columns_for(field)
            found = [one for name in names for one in sample.listed(name) if one in free or "{" in name]
            if found:
                self.chosen[field] = found
            if found or not names:
                settled.add(field)
        self.listed = frozenset(self.chosen.keys() - mapped.keys())
        # A bad value in one of these refuses its row. In any other, it is left unknown.
        self.stated = frozenset(self.chosen if layout is OWN else self.chosen.keys() & mapped.keys())
        for field in NAMES:
            is_open = field not in settled and (field not in _STRUCTURE or layout in (OWN, UNKNOWN))
            if is_open and (found := self._by_name(field)):
                self.chosen[field] = found
        if "time" in self.chosen:
            self._join_clock_and_zone()

    def first(self, field: str) -> Column | None:
        return self.chosen[field][0] if field in self.chosen else None

    def unused(self) -> list[Column]:
        taken = {column.at for columns in self.chosen.values() for column in columns}
        taken.update(at for _, places in self.sample.made for at in places)
        return [column for column in self.sample.columns if column.at not in taken]

    def spelled(self) -> str:
        """As `--columns` takes it."""
        return ",".join(
            f"{field}={'+'.join(one.label for one in columns[: None if field in ('text', *LISTS) else 1])}"
            for field in dict.fromkeys((*NAMES, *self.chosen))
            if (columns := self.chosen.get(field))
        )

    def _as_mapped(self, field: str, name: str) -> list[Column]:
        found = []
        for part in [name] if self.sample.named(name) else name.split("+"):
            if not (same := self.sample.named(part)):
                raise BadEvent(f"--columns names {column_name(part)!r}, and there is no such column")
            if len(same) > 1:
                raise BadEvent(f"two columns are named {part!r}; call them {same[0].label} and {same[1].label}")
            found += same
        return [self._joined(found)] if field == "time" and len(found) > 1 else found

    def _joined(self, parts: Sequence[Column]) -> Column:
        return self.sample.make(" ".join(["{}"] * len(parts)), parts, "+".join(part.label for part in parts))

    def _join_clock_and_zone(self) -> None:
        parts, unused = self.chosen["time"][:1], self.unused()
        clocks = [one for one in unused if re.search("time|hour|hora|heure|zeit", bare_name(one.name))]
        clocks = [one for one in clocks if one.mostly(_CLOCK.fullmatch)]
        if len(clocks) == 1 and (column_precision(parts[0]) == DAY or parts[0].mostly(lambda t: " 00:00:00" in t)):
            parts += clocks
        if not any(map(names_its_zone, parts)):
            parts += [one for one in unused if bare_name(one.name) == "timezone" and one.mostly(_ZONE.fullmatch)][:1]
        if len(parts) > 1:
            self.chosen["time"].insert(0, self._joined(parts))

    def _named_for(self, field: str) -> list[Column]:
        """The surest name first."""
        free = [one for one in self.sample.columns if not any(one in taken for taken in self.chosen.values())]
        if field == "author":
            free += self.chosen.get("handle", ())
        if field == "handle":  # Accounts may be known by their handles alone.
            free += self.chosen.get("author", ()) if self.layout is not OWN else ()
        found = [column for column in free if field in fields_named(column.name)]
        return sorted(found, key=lambda column: (_rank(field, column), bare_name(column.name)))

    def _by_name(self, field: str) -> list[Column]:
        named = self._named_for(field)
        found = [column for column in named if fits(field, column, self.first("id"))]
        found.sort(key=lambda column: (not column.values, field in ("id", "author", *REFERENCES) and _damaged(column)))
        if field == "id":
            return self._id([column for column in found if column.values])
        if field == "time":
            return self._time([column for column in found if column.values]) or named[:1]
        if field == "author":
            return self._author(found) if found else named[:1]  # Each row will then say what is wrong with it.
        if field in LISTS:
            return [column for column in found if _rank(field, column) == _rank(field, found[0])]
        if field == "text":
            return [column for column in found if column is found[0] or _rank(field, column) < 2]
        return found if field in (*REFERENCES, "original_handle") else found[:1]

    def _id(self, found: list[Column]) -> list[Column]:
        times = self.chosen.get("time") or self._named_for("time")
        if authors := self.chosen.get("author") or self._named_for("author"):
            # One post can take several rows, but few ids can have several authors.
            pairs = {one: {pair for pair in zip(one.cells, authors[0].cells, strict=True) if pair[0]} for one in found}
            found = [one for one in found if 2 * len(set(one.values)) >= len(pairs[one]) or _damaged(one)]
        if len(found) > 1:
            found = [one for one in found if any(holds_times(one, column) for column in times)] or found
            found = [one for one in found if max(map(len, one.values)) >= 10 or not one.is_numeric] or found
        return _only("id", found, lambda one, other: one.cells == other.cells)

    def _author(self, found: list[Column]) -> list[Column]:
        unique = [column for column in found if column.values and _rank("author", column) < DISPLAY_NAMES_RANK] or found
        fullest = max(len(column.values) for column in unique)
        return _only("author", [column for column in unique if len(column.values) >= 0.9 * fullest], _same_accounts)

    def _time(self, found: list[Column]) -> list[Column]:
        ids = self.first("id")
        found = found or dates_among(self.unused())
        if len(found) < 2:
            return found
        if ids and ids.mostly(lambda id_: id_.startswith("at://")):  # On Bluesky the author sets `createdAt`.
            found = [column for column in found if "indexed" in bare_name(column.name)] or found
        found = [column for column in found if ids and holds_times(ids, column)] or found
        same = _only("time", found, same_times) + [column for column in found[1:] if same_times(found[0], column)]
        return [min(same, key=lambda column: (column_precision(column) or 0, not names_its_zone(column)))]


def dates_among(columns: Sequence[Column]) -> list[Column]:
    """Whatever their names, so long as those do not speak of an account or another post."""
    ours = [
        one for one in columns if not OF_ANOTHER.search(bare_name(one.name)) and one.mostly(re.compile(r"\d").search)
    ]
    named = [one for one in ours if not one.is_numeric or re.search("time|date", bare_name(one.name))]
    return [one for one in named if one.mostly(lambda text: len(text) < 60) and fits("time", one)]


def _only(field: str, found: list[Column], same: Callable[[Column, Column], bool]) -> list[Column]:
    """The first, unless another is as well named and says something else."""
    for other in found[1:]:
        standings = {
            (_rank(field, one), field != "time" and _damaged(one), not one.values) for one in (found[0], other)
        }
        if len(standings) == 1 and not same(found[0], other):
            mends = [{field: found[0].label}, {field: other.label}]
            raise Doubt(f"{field} could be {found[0].label} or {other.label}", mends)
    return found[:1]


def _same_accounts(one: Column, other: Column) -> bool:
    """Whether two columns group the rows alike. Where no account comes twice, ids beside handles are taken to."""
    pairs = {pair for pair in zip(one.cells, other.cells, strict=True) if all(pair)}
    alike = min(len({a for a, _ in pairs}), len({b for _, b in pairs})) >= 0.98 * len(pairs)
    return alike and (len(pairs) < len(one.values) or one.is_numeric != other.is_numeric or one.cells == other.cells)


def _rank(field: str, column: Column) -> int:
    rank = fields_named(column.name).get(field, 0) + (column.name == "_id")  # That is a database's own key.
    # A bare `author` or `user` may hold ids or handles, and ids are surer.
    return min(rank, 1) if field == "author" and rank < DISPLAY_NAMES_RANK and column.is_numeric else rank


def _damaged(column: Column) -> bool:
    return bool(column.values) and (any(map(is_float, column.values)) or all(map(is_zeroed, column.values)))
