"""Cells that hold more than one value: lists of links, tags or media, and objects as JSON or Python writes them."""

import ast
import json
import re
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import msgspec

from detector.records.events import BadEvent
from streams.readers.fields import BLANKS, quoted, read_id
from streams.readers.platforms.tweets import reference_field

MAX_DEPTH = 3  # Of objects within a cell or a record, whose values become columns such as `user.id`.

_LINK = re.compile(r"""https?://(?:(?![,;|]\s*https?://)[^\s"'\]])+""")
_SEPARATORS = re.compile(r"""(?:[\s,;|\[\]{}"]|\bu'(?=\w+')|\B'|'\B)+""")  # An apostrophe can be part of a tag.
_R_VECTOR = re.compile(r"^(c|character|list)\((0(?=\)))?|\)$")
_PYTHON = re.compile(
    r"""u?'[^'\\]*+(?:\\.[^'\\]*+)*+'?|"[^"\\]*+(?:\\.[^"\\]*+)*+"?"""
    r"|datetime\.datetime\((?P<date>[\d, ]{1,50}+)[^()]{0,50}(\(\d*\))?\)"
    r"|\b(?:True|False|None|nan)\b"
)
_CONSTANTS = {"True": "true", "False": "false", "None": "null", "nan": "null"}
_LINK_KEYS = ("expanded_url", "expandedUrl", "expanded", "url", "uri")
_TAG_KEYS = ("text", "tag", "name")
_MEDIA_KEYS = ("id_str", "media_key", "media_url_https", "media_url", "fullUrl", "url")
_MEDIA_KEY = re.compile(r"^\d\d?_(?=\d{15,}$)")


def structure(text: str) -> Any:
    """The list or object in a cell, or None. Nothing is evaluated."""
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            return msgspec.json.decode(_PYTHON.sub(_as_json, text))
    except (ValueError, SyntaxError, RecursionError):
        return None


def _as_json(match: re.Match[str]) -> str:
    token = match[0]
    if match["date"]:
        year, month, day, hour, minute, second, *_ = (*map(int, re.findall(r"\d+", match["date"])), *[0] * 6)
        zone = "Z" if "utc" in token.lower() else ""
        return f'"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{zone}"'
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if token[0] == "'" and "\\" not in token and '"' not in token:
        return f'"{token[1:-1]}"'
    return json.dumps(ast.literal_eval(token))


def flat_cells(record: dict[str, Any], depth: int = 1) -> list[tuple[str, str]]:
    """An object's values as the cells of a row, each with its column's name."""
    cells = []
    for key, value in record.items():
        type_ = type(value)
        if type_ is str:
            cells.append((key, value))
        elif type_ is dict and depth < MAX_DEPTH:
            cells += [(f"{key}.{name}", cell) for name, cell in flat_cells(value, depth + 1)]
        elif type_ is list or type_ is dict:
            cells.append((key, msgspec.json.encode(value).decode()))
        else:
            cells.append((key, "" if value is None else str(value)))
    return cells


def _items(text: str, keys: tuple[str, ...], split: Callable[[str], list[str]]) -> list[str]:
    """From a list of objects, as platforms nest them, each one's first key of `keys`. Any other cell is `split`."""
    if not ("{" in text and text.startswith("[") and text[1:].lstrip().startswith("{")):
        return split(text)
    if not isinstance(items := structure(text), list):
        raise BadEvent(f"{quoted(text)} is not a list")
    values = (next(filter(None, map(item.get, keys)), None) for item in items if isinstance(item, dict))
    return [str(value) for value in values if value]


def _words(text: str) -> list[str]:
    if text.isalnum():
        return [text]
    if text.replace(".", "", 1).isdigit():  # pandas writes a column of whole numbers with gaps as floats.
        return [read_id(text)]
    if "\\" in text and isinstance(items := structure(text), list):
        words = [str(item) for item in items if item is not None]
    else:
        words = _SEPARATORS.split(_R_VECTOR.sub("", text) if text.endswith(")") else text)
    return [word for word in words if word.lower() not in BLANKS and word != "-1"]


def read_references(text: str) -> dict[str, str]:
    """X's `referenced_tweets`, left whole in one cell: each of our fields, to the id that it names."""
    items = structure(text)
    if not (isinstance(items, list) and all(isinstance(item, dict) and "id" in item for item in items)):
        raise BadEvent(f"{quoted(text)} is not a list of types and ids")
    return {reference_field(item.get("type")): read_id(str(item["id"])) for item in items}


def read_list(text: str) -> tuple[str, ...]:
    return tuple(_words(text))


def _addresses(text: str) -> list[str]:
    """Or else a data set's opaque ids of them."""
    return _LINK.findall(text.replace("\\/", "/")) or _words(text)


def read_links(text: str) -> tuple[str, ...]:
    return tuple(link for link in _items(text, _LINK_KEYS, _addresses) if "…" not in link)


def read_tags(text: str) -> tuple[str, ...]:
    tags = [normalize("NFC", tag).lstrip("#＃").lower() for tag in _items(text, _TAG_KEYS, _words) if "…" not in tag]
    return tuple(dict.fromkeys(filter(None, tags)))


def media_id(name: str) -> str:
    """X's `media_key` is the id that its other formats give, after a number for the type."""
    return _MEDIA_KEY.sub("", name)


def read_media(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(media_id, _items(text, _MEDIA_KEYS, _addresses))))
