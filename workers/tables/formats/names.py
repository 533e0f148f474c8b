"""Column names, which match whatever their case and the spaces around them."""

import re
from collections import Counter
from collections.abc import Sequence

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.tables.bad_values import quote

MAX_COLUMNS = 1 << 14
_SOURCES = {"source", "src", "from", "start", "origin"}
_TARGETS = {"target", "dst", "dest", "to", "end", "destination", "tgt"}
_USERS = {
    "user", "u", "customer", "cust", "client", "buyer", "shopper", "member", "visitor", "account",
    "person", "reader", "reviewer", "listener", "viewer", "player",
}  # fmt: skip
_ITEMS = {
    "item", "i", "product", "sku", "stockcode", "stock_code", "stock code", "asin", "article",
    "movie", "film", "book", "isbn", "song", "track", "video", "game", "place", "venue", "business",
}  # fmt: skip
_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def fold(name: str) -> str:
    return name.strip().casefold()


def find_name(names: Sequence[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    return next((name for name in names if fold(name) == fold(wanted)), None)


def is_unnamed(name: str) -> bool:
    """An empty header cell, or the row numbers that pandas saves."""
    return bool(_UNNAMED.fullmatch(name))


def check_count(columns: int, address: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{address} has {columns:,} columns, past the limit of {MAX_COLUMNS:,}. "
            "Put the numbers in one vector column."
        )


def check_names(names: Sequence[str], address: str) -> None:
    check_count(len(names), address)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{address} has {count} columns named {quote(name)}. Rename one.")


def list_names(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:20])) + (", ..." if len(names) > 20 else "")


def find_ends(names: Sequence[str], spec: GraphSpec) -> tuple[str | None, str | None]:
    """The source and target columns, as far as their names tell: `src_id` and `To` do.

    Under `--task recommend`, so do `userId` and `StockCode`.
    """

    def find(option: str, words: set[str]) -> str | None:
        found = find_name(names, getattr(spec, option))
        if found or not spec.is_default(option):
            return found
        pattern = rf":?({'|'.join(sorted(words))})[ _-]?(node)?[ _-]?(id)?"
        similar = [name for name in names if re.fullmatch(pattern, fold(name))]
        return similar[0] if len(similar) == 1 else None

    source, target = find("source_column", _SOURCES), find("target_column", _TARGETS)
    if spec.ranks != "recommend" or (find_name(names, "source") and find_name(names, "target")):
        return source, target
    # Beside a customer, a column called `source` or `start` is about something else.
    if spec.is_default("source_column") and (users := _of_shop(names, _USERS)):
        source = users[0] if len(users) == 1 else None
    if spec.is_default("target_column") and (items := _of_shop(names, _ITEMS)):
        target = items[0] if len(items) == 1 else None
    return source, target


def _of_shop(names: Sequence[str], words: set[str]) -> list[str]:
    """The columns that one of the words names. An id stands for its name, as `user_id` does."""
    pattern = re.compile(rf"({'|'.join(sorted(words))})[ _-]?(?:(id|code|key|no|number)|name)?")
    found = {name: match for name in names if (match := pattern.fullmatch(fold(name)))}
    with_ids = {match[1] for match in found.values() if match[2]}
    return [name for name, match in found.items() if match[2] or match[1] not in with_ids]
