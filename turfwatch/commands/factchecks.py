"""`turfwatch factchecks`"""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detector.errors import TurfwatchError
from detector.records.base import encode
from turfwatch.commands.flags import with_settings
from turfwatch.commands.json_lines import write_json_lines
from turfwatch.commands.terminal import err, out, plain, showing_steps
from turfwatch.settings.claims import FactChecksSettings, MatchingSettings
from turfwatch.settings.readers import ReadingSettings

if TYPE_CHECKING:
    from turfwatch.assembly.factchecks import Added, Wanted

command = typer.Typer(no_args_is_help=True, help="Keep and search the fact checks that claims are matched with.")

Language = Annotated[str, typer.Option(metavar="CODE,...", help="Only checks in these languages, such as en,es.")]
Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Only checks from this day on.")]
Across = Annotated[bool, typer.Option(help="Let posts in other languages match English checks. It takes longer.")]

SHOWN_FAULTS = 5


@command.command()
@with_settings
def add(
    paths: Annotated[
        list[Path],
        typer.Argument(help="ClaimReview JSON, or a table: url, claim, and any of title, rating, publisher, date."),
    ],
    folder: FactChecksSettings,
    language: Language = "",
    since: Since = None,
    across_languages: Across = False,
    date_order: Annotated[str | None, typer.Option(help=ReadingSettings.model_fields["date_order"].description)] = None,
    encoding: Annotated[str | None, typer.Option(help=ReadingSettings.model_fields["encoding"].description)] = None,
) -> None:
    """Add fact checks. Only new ones are embedded, so if it is stopped, run it again."""
    from index.encoder import claim_encoders
    from turfwatch.assembly.factchecks import add_checks

    options = ReadingSettings.load({"date_order": date_order, "encoding": encoding}).options()
    wanted = _wanted(language, since, across_languages)
    with showing_steps() as progress:
        added = add_checks(paths, folder.factchecks, claim_encoders(), wanted, options, progress)
    _describe(added, folder.factchecks)


@command.command()
@with_settings
def download(
    folder: FactChecksSettings,
    language: Language = "",
    since: Since = None,
    across_languages: Across = False,
    url: Annotated[str | None, typer.Option(help="A mirror of the feed.")] = None,
) -> None:
    """Add the public ClaimReview feed of Data Commons, about 200 MB. Run it again for the newest checks."""
    from index.encoder import claim_encoders
    from turfwatch.assembly.factchecks import CREDIT, FEED, download_checks

    err.print(CREDIT)
    wanted = _wanted(language, since, across_languages)
    with showing_steps() as progress:
        added = download_checks(url or FEED, folder.factchecks, claim_encoders(), wanted, progress)
    _describe(added, folder.factchecks)


@command.command()
@with_settings
def match(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="One text a line, or - for standard input.")],
    folder: FactChecksSettings,
    matching: MatchingSettings,
) -> None:
    """Print one line of JSON for each text: its five best matches. Trust only those that are `shown`."""
    from index.encoder import claim_encoders
    from index.factchecks.search import CheckSearch
    from turfwatch.assembly.factchecks import match_texts

    encoders = claim_encoders()
    search = CheckSearch(folder.factchecks, encoders)
    try:
        found = match_texts((line.decode("utf-8-sig") for line in file), search, encoders, matching.space())
        write_json_lines(encode({"matches": matches}) for matches in found)
    except UnicodeDecodeError:
        raise TurfwatchError(f"{file.name} is not UTF-8 text: save it as UTF-8") from None
    for caveat in search.caveats():
        err.print(caveat)


def _wanted(language: str, since: datetime | None, across_languages: bool) -> "Wanted":
    from turfwatch.assembly.factchecks import Wanted

    codes = tuple(language.lower().replace(",", " ").split())
    if any(len(code) != 2 for code in codes):
        raise TurfwatchError("--language takes codes of two letters, such as en,es")
    return Wanted(codes, since.date() if since else None, across_languages)


def _describe(added: "Added", folder: Path) -> None:
    from turfwatch.assembly.factchecks import REJECTED_FILE

    counts = {
        "updated": added.changed,
        "there already": added.known,
        "left out by language or date": added.filtered,
        f"set aside in {folder / REJECTED_FILE}": len(added.rejected),
    }
    rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    out.print(plain(f"{added.new:,} fact checks added{rest}. {folder} holds {added.total:,}."))
    for bad in added.rejected[:SHOWN_FAULTS]:
        err.print(plain(f"Set aside: {bad}"))
    if added.undated:
        err.print(plain(f"{len(added.undated):,} were kept without their date. The first: {added.undated[0]}"))
    if added.unread:
        raise TurfwatchError("not everything was read: " + "; ".join(added.unread[:SHOWN_FAULTS]))
