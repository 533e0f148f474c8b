"""The graph networks, with their papers' settings. Nothing here loads torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.kind import ModelType, Shape
from hopline.workers.models.networks import footprints

_SHARED = {"optimizer": "adam", "l2": None, "learning_rate": 0.01, "dropout": 0.5}
_BATCHED = {"epochs": 200, "patience": None}


def _check(fixed: set[str], propagation: PropagationSpec, spec: ModelSpec) -> None:
    """`fixed` names the options of propagation that are part of what the network is."""
    if spec.optimizer != "adam":
        raise InputError(f"{spec.type} is trained by Adam. Leave --optimizer out.")
    usual = PropagationSpec(**KINDS[spec.type].propagation_defaults)
    for option in sorted(fixed):
        if getattr(propagation, option) != getattr(usual, option):
            raise InputError(
                f"{spec.type} can't change its --{option.replace('_', '-')}. Leave it out, or use "
                "--model sgc."
            )
    if propagation.hops == 0:
        raise InputError(f"{spec.type} needs at least one hop. For none, use --model mlp.")
    if propagation.direction == "both":
        raise InputError(
            f"{spec.type} gathers in one direction. Give --direction in or out, or use --model sgc."
        )


def _network(
    module: str,
    working_bytes: Callable[[Shape, ModelSpec], int],
    defaults: dict[str, Any],
    fixed: tuple[str, ...] = ("filter", "alpha"),
    **propagation: Any,
) -> ModelType:
    check, module = partial(_check, set(fixed)), f"models.networks.{module}"
    options = _SHARED | defaults
    return ModelType(
        module, False, options, propagation, working_bytes, check, footprints.LIBRARY_BYTES
    )


KINDS: dict[str, ModelType] = {
    "gcn": _network("gcn", footprints.gcn_bytes, {"hidden": 16, "epochs": 1000, "patience": 30}),
    "gat": _network(
        "gat",
        footprints.gat_bytes,
        {"hidden": 8, "heads": 8, "learning_rate": 0.005, "dropout": 0.6}
        | {"epochs": 1000, "patience": 100},
        ("filter", "alpha", "normalization"),
    ),
    "appnp": _network(
        "appnp",
        footprints.appnp_bytes,
        {"hidden": 64, "epochs": 1000, "patience": 100},
        ("filter",),
        filter="ppr",
        hops=10,
    ),
    "mixhop": _network(
        "mixhop",
        footprints.mixhop_bytes,
        {"hidden": 20, "dropout": 0.7, "epochs": 2000, "patience": 40},
    ),
    "sampled-gcn": _network(
        "sampled_gcn",
        footprints.sampled_gcn_bytes,
        _BATCHED | {"hidden": 64, "fanout": 10, "batch_size": 512},
        ("filter", "alpha", "hops"),
    ),
    "sage": _network(
        "sage",
        footprints.sage_bytes,
        _BATCHED | {"hidden": 128, "fanout": None, "batch_size": 512, "aggregator": "mean"},
        ("filter", "alpha", "hops", "normalization", "self_loops"),
        normalization="mean",
    ),
    "fastgcn": _network(
        "fastgcn",
        footprints.fastgcn_bytes,
        _BATCHED | {"hidden": 128, "samples": 400, "batch_size": 256},
        ("filter", "alpha", "hops"),
    ),
}

PAPER_L2 = dict.fromkeys(KINDS, 5e-4) | {"appnp": 5e-3}
"""For Cora. Unless --l2 is given, it falls as the training nodes grow in number."""
