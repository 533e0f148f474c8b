"""Asking a store a question, in the same way when a release is pinned and when it is tested."""

import json
import lzma
import threading
from contextlib import closing, contextmanager

from fastapi.testclient import TestClient

from hopline.service.app import create_app
from hopline.service.http.access import Tokens
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store

STORE = "store"
FOLDER = "/release"
"""Stands for the working folder, in what is pinned."""


@contextmanager
def open_api():
    """A client of an API in this process, on the store in the working folder."""
    store = Store(STORE)
    with closing(Queue(store.files)) as queue:
        app = create_app(ServeSpec(), store, queue, Tokens(), threading.Event())
        with TestClient(app, "http://localhost:8000") as client:
            yield client


def pinned_answers(release):
    """Each question that the release was asked, with its answer."""
    with lzma.open(release / "answers.jsonl.xz") as lines:
        return [json.loads(line) for line in lines]


def ask(question, session, api):
    """A question is `["GET", path]`, or a method of `hopline.open`, its arguments and options."""
    if question[0] == "GET":
        return api.get(question[1]).raise_for_status().json()
    method, arguments, options = question
    return getattr(session, method)(*arguments, **options)
