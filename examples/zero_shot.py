"""Predict a ResNet's classifier weights for classes that are held out, from WordNet's hierarchy."""

import argparse
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from embeddings import embed
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.numpy import save_file

import hopline

RESNET, SMALL_RESNET = "timm/resnet50.a1_in1k", "timm/resnet18.a1_in1k"
WORDNET = Path("/usr/share/wordnet")


def read_resnet(name: str) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The synset of each class, and the last layer's weight and bias."""
    listed = distribution("timm").locate_file("timm/data/_info/imagenet_synsets.txt")
    with safe_open(hf_hub_download(name, "model.safetensors"), "numpy") as file:
        return listed.read_text().split(), file.get_tensor("fc.weight"), file.get_tensor("fc.bias")


def read_hierarchy(folder: Path, classes: list[str]) -> tuple[pd.Series, pd.DataFrame]:
    """The names of `classes`, then of all the synsets above them; and the edges that lead up."""
    names, edges, synsets = {}, [], list(classes)
    with (folder / "data.noun").open("rb") as file:
        for synset in synsets:
            if synset in names:
                continue
            file.seek(int(synset[1:]))  # A synset's number is its line's offset in WordNet 3.0.
            fields = file.readline().decode().partition("|")[0].split()
            if fields[:1] != [synset[1:]]:
                raise SystemExit(f"{file.name} lacks {synset}. ImageNet needs WordNet 3.0.")
            words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            names[synset] = ", ".join(words).replace("_", " ")
            parents = [f"n{fields[i + 1]}" for i, mark in enumerate(fields) if mark in ("@", "@i")]
            edges += [(synset, parent) for parent in parents]
            synsets += parents
    return pd.Series(names).rename_axis("id"), pd.DataFrame(edges, columns=["source", "target"])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def ranks(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each predicted row, its own true row's place among all of them by cosine, from 1."""
    nearness = unit(predicted) @ unit(true).T
    return (nearness >= nearness.diagonal()[:, None]).sum(axis=1)


def layer_with(
    predicted: np.ndarray, held_out: np.ndarray, weight: np.ndarray, bias: np.ndarray
) -> dict[str, np.ndarray]:
    """The layer, with nothing left in it of the true rows of the classes that are `held_out`.

    `predicted` is relative to the other rows' mean. Regression shrinks it, and a short row would
    never win, so it gets their mean length.
    """
    centre = weight[~held_out].mean(axis=0)
    length = np.linalg.norm(weight[~held_out] - centre, axis=1).mean()
    return {
        "weight": np.where(held_out[:, None], centre + length * unit(predicted), weight),
        "bias": np.where(held_out, bias[~held_out].mean(), bias),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wordnet", type=Path, default=WORDNET, help="has data.noun")
    parser.add_argument("--out", type=Path, default="fc.safetensors", help="the layer to write")
    parser.add_argument("--quick", action="store_true", help="ResNet-18, and two hops only")
    parser.add_argument("--seed", type=int, default=0, help="which classes are held out")
    arguments = parser.parse_args()
    if not (arguments.wordnet / "data.noun").is_file():
        parser.error(f"{arguments.wordnet} has no data.noun. Install wordnet-base, or name it.")
    if arguments.out.is_dir() or not arguments.out.parent.is_dir():
        parser.error(f"can't write {arguments.out}. Name a file in a folder that exists.")

    classes, weight, bias = read_resnet(SMALL_RESNET if arguments.quick else RESNET)
    names, edges = read_hierarchy(arguments.wordnet, classes)
    split = np.random.default_rng(arguments.seed).permutation(
        np.resize(["train", "train", "train", "val", "test"], len(classes))
    )
    val, test = split == "val", split == "test"
    # What all rows share changes no softmax, and would make any two of them seem near.
    true = weight - weight[~test].mean(axis=0)
    synsets = pd.DataFrame({"name": list(embed(list(names)))}, names.index)
    labels = pd.DataFrame({"id": classes, "label": list(true), "split": split})[~test]

    with TemporaryDirectory() as folder:
        store = hopline.open(folder)
        store.ingest("wordnet", edges=edges, nodes=[synsets, labels])

        def predict(hops: int) -> np.ndarray:
            store.train("wordnet", task="regression", hops=hops, gates=False)
            found = store.predict("wordnet", classes)["predictions"]
            return np.float32([prediction["value"] for prediction in found])

        depths = [2] if arguments.quick else [1, 2, 3, 4]
        predicted = {hops: predict(hops) for hops in [0, *depths]}

    best = max(depths, key=lambda hops: np.mean(1 / ranks(predicted[hops][val], true[val])))
    print(f"{sum(test)} of {len(classes):,} classes held out; {len(names):,} synsets")
    print("| Model | Top 1, % | Top 5, % | Top 10, % | Top 10 of all, % |\n|---|---|---|---|---|")
    for title, rows in [("No graph", predicted[0]), (f"Graph, hops={best}", predicted[best])]:
        among_held_out, among_all = ranks(rows[test], true[test]), ranks(rows, true)[test]
        hits = [among_held_out <= 1, among_held_out <= 5, among_held_out <= 10, among_all <= 10]
        print(f"| {title} |", *(f"{100 * hit.mean():.1f} |" for hit in hits))
    save_file(layer_with(predicted[best], test, weight, bias), arguments.out)
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()
