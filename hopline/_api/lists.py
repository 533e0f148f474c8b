"""A store's answers from a model that ranks: its lists, and the scores of a table of pairs."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic_core import from_json

from hopline._api.client_records import tables_frame
from hopline._api.frames import with_addresses
from hopline._api.notebook import Shown
from hopline._output_files import path_mark, refuse_input
from hopline.errors import InputError
from hopline.specs.answering import ListSpec
from hopline.specs.compute import ComputeSpec
from hopline.storage.store import Store
from hopline.workers.inference.exports import TableFile, Target
from hopline.workers.inference.lists.answers import ListAnswers
from hopline.workers.inference.lists.pairs import PairsFile
from hopline.workers.inference.lists.stored import lists_of
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress

if TYPE_CHECKING:
    from pandas import DataFrame

Result = dict[str, Any]


def recommend(
    answers: ListAnswers, nodes: list[str] | None, spec: ListSpec, out: Target | None, frame: bool
) -> "Result | DataFrame":
    try:
        "".join(nodes or ()).encode()  # an unknown node is named in the answer
    except UnicodeEncodeError:
        raise InputError("One of the ids is not Unicode. Correct it.") from None
    if nodes is not None and out is None and not frame:
        return Shown(from_json(answers.recommend(nodes, spec)))
    return _delivered(answers, answers.lists_file(nodes, spec), out, frame)


def score_pairs(
    answers: ListAnswers, pairs: Any, compute: ComputeSpec, out: Target | None, frame: bool
) -> "Result | DataFrame":
    """The table is read in a store of its own, so the model's may be read-only."""
    if isinstance(pairs, str | os.PathLike):
        refuse_input(out, {}, [path_mark(Path(pairs).expanduser())])
    with (
        TemporaryDirectory(prefix="hopline-") as folder,
        with_addresses({"edges": pairs}) as given,
        open_context(Store(folder), compute, Progress()) as context,
        context.store.scratch() as scratch,
    ):
        file = PairsFile(context, scratch, answers, given["edges"])
        if out is None and not frame:
            return _head(answers) | {"pairs": pa.concat_tables(file.tables).to_pylist()}
        result = _delivered(answers, file, out, frame)
    facts = result if isinstance(result, dict) else result.attrs
    facts["unknown_targets"] = file.unknown
    return result


def _delivered(
    answers: ListAnswers, file: TableFile, out: Target | None, frame: bool
) -> "Result | DataFrame":
    graph, result = answers.model.manifest.input, Shown(_head(answers))
    refuse_input(out, graph.options, graph.paths)
    if frame:
        file.tables = [*file.tables]
    if out:
        result["out"] = file.save(out)
    return tables_frame(file.tables, result) if frame else result


def _head(answers: ListAnswers) -> Result:
    return dict(lists_of(answers.lookup).head)
