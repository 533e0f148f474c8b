"""`hopline.Client`: a server's jobs, models and answers, from Python."""

import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, Self, cast, overload

from hopline._api.client_http import Connection
from hopline._api.client_jobs import job_body, outcome, progress_bar
from hopline._api.client_records import (
    Explanation,
    Job,
    Predictions,
    State,
    as_json,
    explanation_frames,
    predictions_frame,
    score_body,
    scores_frame,
)
from hopline._output_files import PREDICTION_FORMATS, format_of, refuse_input
from hopline.errors import InputError, NotFoundError
from hopline.specs.answering import ListSpec
from hopline.specs.base import check_name

if TYPE_CHECKING:
    from pandas import DataFrame

Result = dict[str, Any]
Ids = Iterable[str | int] | str | int
Address = str | os.PathLike[str]


class Client:
    """The REST API of `hopline serve` at `url`. A method gives the route's JSON.

    A request that gets no answer within `timeout` seconds, or finds the server busy, is sent again
    up to `retries` times. A refusal raises a `hopline.HoplineError` with the server's message.
    """

    def __init__(
        self, url: str, token: str | None = None, *, timeout: float = 60, retries: int = 6
    ) -> None:
        self._connection = Connection(url, token, timeout, retries)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def upload(self, table: Any) -> str:
        """Send a file, a pandas frame or an Arrow table, and give the address for a job to name."""
        if not isinstance(table, str | os.PathLike):
            from hopline._api.frames import save

            with TemporaryDirectory(prefix="hopline-") as folder:
                return self.upload(save(table, Path(folder, "table"), "table"))
        if not (path := Path(table)).is_file():
            raise InputError(f"{path} is not a file. Upload one file, a frame or an Arrow table.")
        with path.open("rb") as file:
            query = {"filename": path.name}
            return str(self._connection.send("POST", "/v1/uploads", query, content=file)["address"])

    def init(
        self, tables: str | Iterable[str], predict: str | None = None, **options: Any
    ) -> Result:
        """Guess a config for a folder of the server, or for the addresses that `upload` gave."""
        given = {"folder": tables} if isinstance(tables, str) else {"uploads": [*tables]}
        body = given | {"predict": predict} | options
        return cast(Result, self._connection.send("POST", "/v1/configs", **as_json(body)))

    def submit(
        self,
        kind: str | Mapping[str, Any],
        name: str | None = None,
        /,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a command with its options, as in `submit("train", "shop", hops=3)`, or a body.

        Paths are the server's. However often the request is sent, it makes one job. Give an
        `idempotency_key` to have that hold across calls too.
        """
        body = job_body(kind, name, options)
        key = idempotency_key or uuid.uuid4().hex
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key):
            raise InputError("An idempotency_key is printable ASCII, with no space at either end.")
        request = as_json(body, {"Idempotency-Key": key})
        return cast(Job, self._connection.send("POST", "/v1/jobs", **request))

    def wait(self, job: Job | str, *, timeout: float | None = None, progress: bool = True) -> Job:
        """The job, once it has succeeded. Its failure is raised, and so is a `TimeoutError`.

        The bar shows in a terminal or a notebook. The job goes on if the wait is cut short.
        """
        began = time.monotonic()
        with progress_bar(progress) as show:
            while (job := self.job(job))["state"] in ("queued", "running"):
                show(job)
                waited = time.monotonic() - began
                if timeout is not None and waited >= timeout:
                    raise TimeoutError(f"Job {job['id']} is {job['state']} after {timeout:g} s.")
                time.sleep(min(0.05 + waited / 20, 1))
        return outcome(job)

    def job(self, job: Job | str) -> Job:
        """The job as it is now."""
        return cast(Job, self._get(_job_path(job)))

    def jobs(
        self, *, state: State | None = None, kind: str | None = None, name: str | None = None
    ) -> Iterator[Job]:
        """The jobs, newest first, fetched a page at a time."""
        page = self._get("jobs", state=state, kind=kind, name=name)
        yield from page["jobs"]
        while page["next"]:
            page = self._get("jobs", state=state, kind=kind, name=name, cursor=page["next"])
            yield from page["jobs"]

    def cancel(self, job: Job | str) -> Job:
        """Stop a job. What it has published stays."""
        return cast(Job, self._connection.send("POST", f"/v1/{_job_path(job)}/cancel"))

    def graphs(self) -> list[Result]:
        """The newest version of each graph."""
        return list(self._get("graphs")["graphs"])

    def graph(self, graph: str, *, version: int | None = None) -> Result:
        """A graph with its report, by default the newest version."""
        return self._get(f"graphs/{check_name(graph)}", version=version)

    def comparison(self, graph: str) -> Result:
        """The newest result of `compare` on the graph's newest version."""
        return self._get(f"graphs/{check_name(graph)}/comparison")

    def models(self) -> list[Result]:
        """The live version of each model."""
        return list(self._get("models")["models"])

    def model(self, model: str, *, version: int | None = None) -> Result:
        """A model with its metrics, by default the live version, and all its `versions`."""
        return self._get(f"models/{check_name(model)}", version=version)

    def diff(self, model: str, old: int | None = None, new: int | None = None) -> Result:
        """Compare two versions: by default the newest with the one that was live before it."""
        return self._get(f"models/{check_name(model)}/diff", old=old, new=new)

    def live(self, model: str, version: int) -> Result:
        """Choose the version of `model` that is served."""
        return self._send("PUT", f"models/{check_name(model)}/live", {"version": version})

    # fmt: off
    @overload
    def predict(
        self, model: str, nodes: Ids, *, version: int | None = ..., missing_ok: bool = ...,
        batch_size: int = ..., frame: Literal[False] = ...,
    ) -> Predictions: ...
    @overload
    def predict(
        self, model: str, nodes: Ids, *, version: int | None = ..., missing_ok: bool = ...,
        batch_size: int = ..., frame: Literal[True],
    ) -> "DataFrame": ...
    # fmt: on
    def predict(
        self,
        model: str,
        nodes: Ids,
        *,
        version: int | None = None,
        missing_ok: bool = False,
        batch_size: int = 1000,
        frame: bool = False,
    ) -> "Predictions | DataFrame":
        """The predictions for any number of `nodes`, in order, and all from one version.

        An unknown id is an error, or with `missing_ok` is listed in `missing`.
        """
        path, found, missing = f"models/{check_name(model)}/predictions", [], []
        for ids in _batches(nodes, batch_size):
            batch = self._send("POST", path, {"nodes": ids}, version=version)
            version = batch["version"]
            found += batch["predictions"]
            missing += batch["missing"]
            if missing and not missing_ok:
                raise NotFoundError(
                    f"Version {version} of the model {model!r} has no node "
                    f"{', '.join(map(repr, missing[:5]))}{' and more' * (len(missing) > 5)}. Ids "
                    "are text, and must match exactly. Give missing_ok=True to pass over such."
                )
        answer = cast(Predictions, batch | {"predictions": found, "missing": missing})
        return predictions_frame(answer) if frame else answer

    # fmt: off
    @overload
    def score(
        self, model: str, nodes: Any = ..., edges: Any = ..., *, version: int | None = ...,
        known: Any = ..., tables: Mapping[str, Any] | None = ..., frame: Literal[False] = ...,
        pairs: Any = ..., **options: Any,
    ) -> Result: ...
    @overload
    def score(
        self, model: str, nodes: Any = ..., edges: Any = ..., *, version: int | None = ...,
        known: Any = ..., tables: Mapping[str, Any] | None = ..., frame: Literal[True],
        pairs: Any = ..., **options: Any,
    ) -> "DataFrame": ...
    # fmt: on
    def score(
        self,
        model: str,
        nodes: Any = (),
        edges: Any = (),
        *,
        known: Any = (),
        version: int | None = None,
        tables: Mapping[str, Any] | None = None,
        frame: bool = False,
        pairs: Any = (),
        **options: Any,
    ) -> "Result | DataFrame":
        """Predictions for new and `known` nodes. A table is dictionaries, a frame or Arrow.

        A model that ranks gives the lists of the sources of `edges`, or the scores of `pairs`.
        """
        body = score_body(nodes, edges, tables, known, pairs) | _list_options(options)
        answer = self._send("POST", f"models/{check_name(model)}/score", body, version=version)
        return scores_frame(answer) if frame else answer

    @overload
    def recommend(
        self, model: str, nodes: Ids, *, frame: Literal[True], **options: Any
    ) -> "DataFrame": ...
    @overload
    def recommend(
        self, model: str, nodes: Ids, *, frame: Literal[False] = ..., **options: Any
    ) -> Result: ...
    def recommend(
        self,
        model: str,
        nodes: Ids,
        *,
        version: int | None = None,
        batch_size: int = 100,
        frame: bool = False,
        **options: Any,
    ) -> "Result | DataFrame":
        """The `count` best items for any number of `nodes`, in order, and all from one version.

        `exclude` and `only` are ids of items. An unknown node gets the popular list.
        """
        path, found = f"models/{check_name(model)}/recommendations", []
        body = _list_options(options)
        for ids in _batches(nodes, batch_size):
            batch = self._send("POST", path, body | {"nodes": ids}, version=version)
            version = batch["version"]
            found += batch["recommendations"]
        answer = batch | {"recommendations": found}
        return scores_frame(answer) if frame else answer

    def similar(
        self, model: str, node: str | int, *, count: int = 10, version: int | None = None
    ) -> Result:
        """The `count` items most like an item, or the nodes whose features are nearest."""
        path = f"models/{check_name(model)}/similar"
        return self._get(path, node=str(node), count=count, version=version)

    # fmt: off
    @overload
    def explain(
        self, model: str, node: str | int, *, top: int = ..., label: str | None = ...,
        item: str | int | None = ..., version: int | None = ..., frame: Literal[False] = ...,
    ) -> Explanation: ...
    @overload
    def explain(
        self, model: str, node: str | int, *, top: int = ..., label: str | None = ...,
        item: str | int | None = ..., version: int | None = ..., frame: Literal[True],
    ) -> "tuple[DataFrame, DataFrame]": ...
    # fmt: on
    def explain(
        self,
        model: str,
        node: str | int,
        *,
        top: int = 10,
        label: str | None = None,
        item: str | int | None = None,
        version: int | None = None,
        frame: bool = False,
    ) -> "Explanation | tuple[DataFrame, DataFrame]":
        """The `top` nodes and features behind a prediction, or behind the class `label`.

        A `top` of 0 lists all. `frame` gives one frame of nodes and one of features. A model
        that ranks explains an `item`, by the node's own edges in the place of nodes.
        """
        path = f"models/{check_name(model)}/explanation"
        query = {"node": str(node), "top": top, "label": label, "item": item, "version": version}
        answer = cast(Explanation, self._get(path, **query))
        return explanation_frames(answer) if frame else answer

    # fmt: off
    @overload
    def top(
        self, model: str, *, label: str | None = ..., count: int = ..., unlabelled: bool = ...,
        since: str | None = ..., version: int | None = ..., frame: Literal[False] = ...,
    ) -> Predictions: ...
    @overload
    def top(
        self, model: str, *, label: str | None = ..., count: int = ..., unlabelled: bool = ...,
        since: str | None = ..., version: int | None = ..., frame: Literal[True],
    ) -> "DataFrame": ...
    # fmt: on
    def top(
        self,
        model: str,
        *,
        label: str | None = None,
        count: int = 100,
        unlabelled: bool = False,
        since: str | None = None,
        version: int | None = None,
        frame: bool = False,
    ) -> "Predictions | DataFrame":
        """The `count` nodes likeliest to be `label`, by default the positive class."""
        query = {"label": label, "count": count, "unlabelled": unlabelled, "since": since}
        path = f"models/{check_name(model)}/top"
        answer = cast(Predictions, self._get(path, **query, version=version))
        return predictions_frame(answer) if frame else answer

    def export(
        self,
        model: str,
        out: Address,
        *,
        version: int | None = None,
        backtest: bool = False,
        count: int | None = None,
    ) -> Result:
        """Download every node's prediction to `out`: Parquet, CSV or a database's table.

        With `backtest`, the rows are a question's examples. `count` shortens ranked lists.
        """
        path = f"models/{check_name(model)}"
        sent = self._download(path, "export", out, version, backtest=backtest or None, count=count)
        return {"model": model} | sent

    def labels(self, graph: str, out: Address, *, version: int | None = None) -> Result:
        """Download the examples of a question, from a graph that an ingest job or a run made."""
        path = f"graphs/{check_name(graph)}"
        return {"graph": graph} | self._download(path, "labels", out, version)

    def _download(
        self, owner: str, route: str, out: Address, version: int | None, **query: Any
    ) -> Result:
        from hopline.workers.inference.exports import save_parquet, table_target

        if not isinstance(target := table_target(out, PREDICTION_FORMATS), Path):
            with TemporaryDirectory(prefix="hopline-") as folder:
                file = Path(folder, "rows.parquet")
                result = self._download(owner, route, file, version, **query)
                return result | {"out": save_parquet(file, target)}
        if target.exists():
            described = self._get(owner, version=version)
            refuse_input(target, described.get("graph_options") or described["options"])
        query |= {"format": format_of(target), "version": version}
        headers = self._connection.download(f"/v1/{owner}/{route}", query, target)
        return {"version": int(headers["Hopline-Model-Version"]), "out": {"path": str(target)}}

    def _get(self, path: str, **query: Any) -> Result:
        return cast(Result, self._connection.send("GET", f"/v1/{path}", query))

    def _send(self, method: str, path: str, body: Any, **query: Any) -> Result:
        return cast(Result, self._connection.send(method, f"/v1/{path}", query, **as_json(body)))


def _batches(nodes: Ids, size: int) -> Iterator[list[str]]:
    """No nodes give one empty batch."""
    if size < 1:
        raise InputError(f"batch_size must be 1 or more, but it is {size}.")
    many = isinstance(nodes, Iterable) and not isinstance(nodes, str)
    ids = [*map(str, cast(Iterable[Any], nodes if many else [nodes]))]
    return (ids[start : start + size] for start in range(0, len(ids) or 1, size))


def _list_options(options: dict[str, Any]) -> Result:
    return ListSpec.parse(options).model_dump(exclude_unset=True)


def _job_path(job: Job | str) -> str:
    return f"jobs/{check_name(job if isinstance(job, str) else job['id'])}"
