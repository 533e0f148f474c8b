"""Made-up accounts with a rare class, whose edges say nothing."""

import numpy as np
import pandas as pd

NODES = 1500


def accounts(seed=0, share=0.1):
    """Of the two classes, the rare one comes first in the alphabet. A fifth has no label."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(NODES) < share
    nodes = pd.DataFrame(rng.normal(size=(NODES, 3)) + fraud[:, None], columns=[*"abc"])
    nodes.insert(0, "id", [f"n{row}" for row in range(NODES)])
    nodes["label"] = np.where(fraud, "fraud", "ok")
    nodes["split"] = np.resize(["train", "train", "val", "test", None], NODES)
    nodes.loc[nodes.split.isna(), "label"] = None
    edges = pd.DataFrame({"source": nodes.id, "target": rng.permutation(nodes.id)})
    return {"nodes": nodes, "edges": edges}
