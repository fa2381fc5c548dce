"""What a reading says about itself: what was taken for what, what was repaired, and what was not read."""

import re
from collections import Counter

from detector.records.events import Rejected
from streams.readers.options import ReadOptions
from streams.readers.platforms.tweets import OnEdit, ignore_edit

MAX_LISTED = 5  # Of column maps, of files given up and of reasons. The rest are only counted.
_MAX_KEPT = 1000

# The names are those of the summary's counts.
_SENTENCES = {
    "rows_not_posts": "Rows left out since they are not posts, such as ads and service messages: {}.",
    "values_unread": "Optional values that could not be read, and were left unknown: {}.",
    "ids_made": "Rows with no usable id, which were given one from their author, time and text: {}.",
    "ids_from_urls": "Ids that were rounded or missing, and were taken from the post's URL: {}.",
    "authors_from_handles": "Rows whose account id was rounded, and whose handle stands for it: {}.",
    "ids_shared": "Posts that share an id with another author's, as when ids are rounded, and were each kept: {}.",
    "parents_found": "Rounded ids of parents and originals that fit exactly one id in the dump: {}.",
    "parents_lost": "Rounded ids of parents and originals that fit no one id in the dump, and were left unknown: {}.",
    "reposts_by_text": "Reposts that name no original, and are known by their text or a flag: {}.",
    "reposts_tied": "Reposts that were tied to their original by their words: {}.",
    "stand_in_roots": "Originals that the dump lacks, whose reposts were gathered under a stand-in root: {}.",
    "rows_merged": "Rows that added links, tags or media to a post of another row: {}.",
    "edits_merged": "Edited versions that were joined to their first: {}.",
    "duplicates": "Repeated copies of an event, which count once: {}.",
}
ROUNDED_IDS = (
    "The ids look rounded, as a spreadsheet or a data frame leaves them, so different posts may share one. "
    "Export the column again as text."
)
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\d[\d.,+eE]*")


class Notes:
    def __init__(self, on_edit: OnEdit = ignore_edit) -> None:
        self.counts: Counter[str] = Counter()
        self.edited = on_edit
        self.kept_columns: set[str] = set()  # Those of `--keep-columns` that some file has.
        self._columns: dict[str, tuple[str, int]] = {}  # What was said, to its first file and the number of files.
        self._given_up: dict[str, tuple[str, int]] = {}  # Likewise, by the kind of reason.
        self._skipped: dict[str, tuple[str, int]] = {}
        self._warnings: list[str] = []

    def columns(self, file: str, said: str) -> None:
        _tally(self._columns, said, file)

    def warn(self, sentence: str) -> None:
        if sentence not in self._warnings:
            self._warnings.append(sentence)

    def warn_of_unused(self, options: ReadOptions) -> None:
        if options.columns and not self._columns:
            self.warn("--columns was not used: no file is a table with those columns.")
        if missing := [name for name in options.keep_columns if name not in self.kept_columns]:
            self.warn(f"--keep-columns names {', '.join(missing)}, which no file has.")

    def given_up(self, bad: Rejected) -> None:
        self.counts["files_given_up"] += 1
        _tally(self._given_up, _PARTICULARS.sub("", bad.reason), f"{bad.file}: {bad.reason}")

    def skipped(self, bad: Rejected) -> None:
        reason = bad.reason[:300]
        _tally(self._skipped, _PARTICULARS.sub("", reason), f"{bad.file}, line {bad.line}: {reason}")

    def sentences(self) -> tuple[str, ...]:
        """What was not read comes first."""
        said = []
        for title, reasons in (("Files given up, whole or in part", self._given_up), ("Rows skipped", self._skipped)):
            ranked = sorted(reasons.values(), key=lambda example: -example[1])
            for first, count in ranked[:MAX_LISTED]:
                said.append(f"{title}: {count:,}, {'such as' if count > 1 else 'namely'} {first.rstrip('.')}")
            if others := sum(count for _, count in ranked[MAX_LISTED:]):
                said.append(f"{title} for other reasons: {others:,}.")
        for mapping, (file, count) in list(self._columns.items())[:MAX_LISTED]:
            said.append(f"Columns of {file}{f' and {count - 1:,} more' if count > 1 else ''}: {mapping}.")
        if len(self._columns) > MAX_LISTED:
            said.append(f"Other arrangements of columns, not shown: {len(self._columns) - MAX_LISTED:,}.")
        said += self._warnings
        said += [sentence.format(f"{n:,}") for name, sentence in _SENTENCES.items() if (n := self.counts[name])]
        return tuple(sentence.encode(errors="replace").decode() for sentence in said)


def _tally(examples: dict[str, tuple[str, int]], key: str, example: str) -> None:
    key = key if key in examples or len(examples) < _MAX_KEPT else ""
    first, count = examples.get(key, (example, 0))
    examples[key] = first, count + 1
