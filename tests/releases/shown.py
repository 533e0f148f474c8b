"""What a release's user docs show. The first promise covers that, and nothing else."""

import re

FOR_DEVELOPERS = {"architecture.md", "store-format.md"}
_CODE = re.compile(r"^```.*?^```|^ {4}[^\n]*|`[^`]+`", re.MULTILINE | re.DOTALL)
_FACTS = re.compile(
    r" (is optional|takes (options|no value|argument \d+)|is argument \d+|is an? |defaults to .*)"
    r"| (may be|query|header|body)\b|\.__\w+__"
)


class Docs:
    """The README and the manual, in a checkout of the release."""

    def __init__(self, root):
        paths = [root / "README.md", *sorted(root.glob("docs/*.md"))]
        pages = [path.read_text() for path in paths if path.name not in FOR_DEVELOPERS]
        self._code = _code(pages)
        self._flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", self._code))
        self._python = set(_words(_code(page for page in pages if "import hopline" in page)))
        # The docs say that `--self-loops` is `self_loops` in JSON.
        self._words = {*_words(self._code), *_words(self._code.replace("-", "_").replace("__", ""))}

    def show_field(self, field):
        return field in self._words

    def show_name(self, line):
        """Whether they spell every name in a line of `public_names`."""
        subject = _FACTS.sub(" ", line)
        # The docs say that a store has a method for each command, with its options as keywords.
        if line.startswith("hopline.open()."):
            return set(_words(subject)) <= self._words
        if line.startswith("hopline."):
            return set(_words(subject)) <= self._python
        if line.startswith("hopline "):
            return set(subject.split()) <= self._words | self._flags
        _, path, *rest = subject.split()
        route = re.sub(r"\{\w+\}", r"[^/\\s]+", path.removeprefix("/v1"))
        spelt = {word.lower() for word in self._words}
        return bool(re.search(route, self._code)) and set(_words(" ".join(rest))) <= spelt


def _code(pages):
    return "\n".join(code for page in pages for code in _CODE.findall(page))


def _words(text):
    """Whole, so that the flag `--batch-size` doesn't show a parameter `size`."""
    return re.findall(r"[\w-]+", text)


def shown_fields(answers, docs):
    return sorted({field for field in _fields(answers) if docs.show_field(field)})


def _fields(answer):
    if isinstance(answer, dict):
        yield from answer
        yield from _fields(list(answer.values()))
    elif isinstance(answer, list):
        for part in answer:
            yield from _fields(part)
