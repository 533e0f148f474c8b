"""The code blocks of the README and the manual, and how to run one as a reader would."""

import json
import re
import shlex
import subprocess
import textwrap
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from hopline.cli.main import main
from tests.conftest import DATA, ROOT
from tests.servers import PATH, Api

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]

_BLOCK = re.compile(
    r"(?:^<!-- (?P<mark>not run|file|public data)(?:: (?P<note>[^\n]+?))? -->\n+)?"
    r"(?:^```(?P<language>\w*)\n(?P<fenced>.*?)^```$"
    r"|(?<=\n\n)(?P<indented>(?:    [^\n]*\n|\n(?=    ))+))",
    re.MULTILINE | re.DOTALL,
)
_SERVER = re.compile(r"(?:localhost|127\.0\.0\.1):8000")
_ELSEWHERE = re.compile(
    r"\b(?!upload:)\w+://(?!localhost:8000|127\.0\.0\.1:8000)|--host|--scheduler|hopline worker"
)
_OUTSIDE = re.compile(r"[\s=](?:~|\.\.|/(?!dev/null)\w+)/")


@dataclass(frozen=True)
class Block:
    text: str
    language: str
    mark: str | None
    note: str | None

    @property
    def is_python(self):
        return self.language == "python"

    @property
    def is_shell(self):
        command = re.search(r"^(\w+=(\$\(|\S+ ))*(hopline|curl) ", self.text, re.MULTILINE)
        return self.language in ("", "sh", "bash") and self.mark != "file" and bool(command)

    @property
    def runs(self):
        return self.mark in (None, "public data") and (self.is_python or self.is_shell)

    def commands(self):
        """A command goes on over a backslash, and while a quote is open."""
        pending = ""
        for line in self.text.replace("\\\n", " ").splitlines(keepends=True):
            try:
                words = shlex.split(pending := pending + line, comments=True)
            except ValueError:
                continue
            if words:
                yield pending, words
            pending = ""
        assert not pending, f"a quote is never closed in {pending}"


def blocks(page):
    return [
        Block(
            found["fenced"] or textwrap.dedent(found["indented"] or ""),
            found["language"] or "",
            found["mark"],
            found["note"],
        )
        for found in _BLOCK.finditer(page.read_text())
    ]


class Reader(ExitStack):
    """Types a page's blocks into the working folder. `hopline` runs in this process, for speed."""

    def __init__(self):
        super().__init__()
        self._api, self._job, self._names = None, "ID", {}

    def follow(self, block):
        if block.mark == "file":
            Path(block.note).parent.mkdir(parents=True, exist_ok=True)
            Path(block.note).write_text(block.text)
        if block.mark == "public data":
            if not DATA.is_dir():
                return
            for folder in DATA.iterdir():
                with suppress(FileExistsError):
                    Path(folder.name).symlink_to(folder)
        if not block.runs:
            return
        reaches = _ELSEWHERE.search(block.text) or (block.is_shell and _OUTSIDE.search(block.text))
        assert not reaches, f"`{reaches[0]}` needs <!-- not run: REASON --> above:\n{block.text}"
        if block.is_python:
            exec(self._addressed(block.text), self._names)
            return
        for text, words in block.commands():
            if words[:2] == ["hopline", "serve"]:
                self._serve(word for word in words[2:] if word != "&")
            elif words[0] == "hopline" and not re.search(r"\s[|<>]|[$*]", text):
                assert main(words[1:]) == 0, text
            else:
                self._shell(text, words)

    def _serve(self, flags):
        self.close()
        self._api = self.enter_context(Api(Path.cwd(), *flags))

    def _addressed(self, text):
        """The test's server has a free port, so whatever listens on 8000 is never reached."""
        if _SERVER.search(text) and not self._api:
            self._serve(["--data-root", "hopline-demo"])
        return _SERVER.sub(lambda _: f"127.0.0.1:{self._api.port}", text)

    def _shell(self, text, words):
        assert words[0] != "curl" or _SERVER.search(text), f"not to localhost:8000: {text}"
        script = self._addressed(text).replace("/v1/jobs/ID", f"/v1/jobs/{self._job}")
        curl = 'curl() { command curl --fail-with-body --no-progress-meter --noproxy "*" "$@"; }'
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", f"{curl}\nPATH={shlex.quote(PATH)}\n{script}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
        if re.search(r"/v1/jobs\b(?![/?])", text) and '"kind"' in text:
            self._job = json.loads(done.stdout)["id"]
            self._api.result(self._job)
