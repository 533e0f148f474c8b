"""What the names of tables and columns say."""

import re

PLAINLY = 3
_KEY_WORDS = {"id", "key", "pk", "fk", "no", "nr", "uuid", "guid", "sk"}
_WEAK_KEY_WORDS = {"code", "ref", "number", "num"}
_TABLE_PREFIXES = {"dim", "fact", "fct", "stg", "raw", "tbl", "dataset", "table", "data"}
_SELF_WORDS = {"parent", "manager", "supervisor", "boss", "referrer", "referred", "reply", "report"}
_ROLE_WORDS = {
    "source", "target", "src", "dst", "from", "to", "by", "sender", "receiver", "recipient",
    "buyer", "seller", "payer", "payee", "owner", "author", "follower", "followee", "friend",
    "origin", "destination", "home", "away", "winner", "loser", "citing", "cited",
}  # fmt: skip
_KIND_WORDS = {
    "type", "kind", "status", "category", "genre", "brand", "group", "team", "department", "venue",
    "store", "country", "region", "state", "city", "zip", "postcode", "channel", "segment",
}  # fmt: skip
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "series": "series"}


def words_of(name: str) -> list[str]:
    """`OwnerUserId` and `owner_user_id` are both owner, user, id."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name[:200])
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if re.search(r"(ss|x|ch|sh|tus)es$", word):
        return word[:-2]
    if word.endswith("ies"):
        return word[:-3] + "y"
    return re.sub(r"(?<![su])s$", "", word)


def plural(word: str) -> str:
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search(r"(s|x|ch|sh)$", word) else "s")


def is_key_name(column: str) -> bool:
    """Such as `id`, `user_id` or `ID_USER`."""
    words = words_of(column) or [""]
    return words[-1] in _KEY_WORDS or words[0] in ("id", "fk")


def is_code_name(column: str) -> bool:
    """Such as `StockCode` and `sku`, which are keys if they have many values."""
    return not {*_WEAK_KEY_WORDS, "sku"}.isdisjoint(words_of(column)[-1:])


def subject_of(column: str) -> list[str]:
    """The words that say what a key is of: `user` for `user_id`, and none for `id`."""
    words = words_of(column)
    if words and words[-1] in _KEY_WORDS | _WEAK_KEY_WORDS:
        return words[:-1]
    return words[1:] if words[:1] in (["id"], ["fk"]) else words


def naming(column: str, table: str) -> int:
    """How plainly a column is named after a row of the table, from 0 to `PLAINLY`.

    For `accounts`, `account_id` is named plainly, `payer_account` less so, and `acct_no` least.
    """
    own = [singular(word) for word in words_of(table) if word not in _TABLE_PREFIXES]
    thing, subject = "".join(own), subject_of(column)
    if not thing or not subject:
        return 0
    if subject != words_of(column):
        subject = [*map(singular, subject)]
    found = 0
    for start in range(len(subject)):
        ending = "".join(subject[start:])
        bare = re.sub(r"(id|key)$", "", ending)
        if thing in (ending, bare):
            return PLAINLY - 1 if start else PLAINLY
        # `driver_id` names no row of `driver_standings`, though `standing_id` does.
        shortened = _abbreviates(bare, thing) and len(bare) > len(thing) - len(own[-1])
        if (is_key_name(column) or bare != ending) and (shortened or bare == own[-1]):
            found = 1
    return found


def names_own_table(column: str) -> bool:
    """Such as `parent_id` and `ReportsTo`."""
    return any(singular(word) in _SELF_WORDS for word in words_of(column))


def names_role(column: str) -> bool:
    """Such as `sender` and `created_by`, which name a row and not its table."""
    subject = subject_of(column)
    return bool(subject) and not _ROLE_WORDS.isdisjoint([subject[0], subject[-1]])


def thing_of(column: str) -> str:
    """What `from_device` and `DeviceId` both hold, and `vote_type` and `post_type` don't."""
    subject = subject_of(column)
    thing = "_".join([word for word in subject if word not in _ROLE_WORDS] or subject)
    return "product" if thing in ("stock", "sku") else thing


def names_kind(column: str) -> bool:
    """Such as `venue` and `payment_type`, whose numbers are codes and not amounts."""
    return any(word in _KIND_WORDS for word in subject_of(column)[-1:])


def _abbreviates(short: str, word: str) -> bool:
    """`cust` for customer, `acct` for account and `qualify` for qualifying."""
    if len(short) < 3 or len(short) >= len(word):
        return False
    if word.startswith(short):
        return 2 * len(short) >= len(word) - 2
    letters = iter(word)
    ends_alike = short[0] == word[0] and short[-1] == word[-1]
    return ends_alike and not re.search("[aeiou]", short[1:]) and all(c in letters for c in short)
