"""How a group of settings is read: flags first, then `TURFWATCH_*` variables, then one flat TOML file."""

import tomllib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated, Any, Self

from pydantic import AnyHttpUrl, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from detector.durations import parse_duration
from detector.errors import TurfwatchError


def _listed(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return ()
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


Seconds = Annotated[float, BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value)]
PositiveSeconds = Annotated[Seconds, Field(gt=0)]
CommaList = BeforeValidator(_listed)
AnyCase = BeforeValidator(lambda name: str(name).strip().lower())


def in_the_clear(url: AnyHttpUrl) -> bool:
    """Whether a secret sent there could be read on the way."""
    return url.scheme == "http" and url.host not in ("127.0.0.1", "localhost", "[::1]")


def as_typed(default: str, **field: Any) -> Any:
    """A field whose default is written as a user would type it, so that `--help` shows it that way."""
    return Field(default, **field)


class Settings(BaseSettings):
    """A field's description is its help text. Field names are unique across groups."""

    model_config = SettingsConfigDict(
        env_prefix="TURFWATCH_",
        env_ignore_empty=True,
        enable_decoding=False,
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @classmethod
    def load(cls, given: Mapping[str, Any], config: Path | None = None) -> Self:
        """Take this group's fields from `given`, where None means not given, and check them all."""
        values = {name: value for name, value in _read_config(config).items() if name in cls.model_fields}
        values |= EnvSettingsSource(cls)()
        values |= {name: value for name, value in given.items() if name in cls.model_fields and value is not None}
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            place = f"{flag(str(first['loc'][0]))}: " if first["loc"] else ""
            raise TurfwatchError(place + first["msg"].removeprefix("Value error, ")) from None


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _read_config(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise TurfwatchError(f"cannot read the settings file {path}: {error}") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    if unknown := sorted(values.keys() - _all_fields()):
        raise TurfwatchError(f"{path}: there is no setting named {unknown[0]!r}")
    return values


def _all_fields() -> set[str]:
    """One file serves every command, so a key is a mistake only if no group has it."""
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    return {name for group in Settings.__subclasses__() for name in group.model_fields}
