"""Name the relation between two marked nouns of a sentence, from its dependency tree."""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import spacy
from embeddings import embed
from spacy.tokens import Doc

import hopline

MARKED = r"^(.*)<e1>(.+)</e1>(.*)<e2>(.+)</e2>(.*)$"
PARTS = [None, "e1", None, "e2", None]


def parse(sentences: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A node for each word, and an edge from each word to its head."""
    parser = spacy.load("en_core_web_sm", enable=["tok2vec", "parser"])
    words, docs = [], []
    for sentence in sentences.itertuples():
        pieces = re.match(MARKED, sentence.text).groups()
        tokens = [
            (token.text, part)
            for piece, part in zip(pieces, PARTS, strict=True)
            for token in parser.tokenizer(piece.strip())
        ]
        words += [(sentence.id, text.lower(), part) for text, part in tokens]
        # One start, so that the parser makes one tree.
        starts = [place == 0 for place in range(len(tokens))]
        docs.append(Doc(parser.vocab, [text for text, _ in tokens], sent_starts=starts))
    steps = np.array([word.head.i - word.i for tree in parser.pipe(docs) for word in tree])
    below = np.flatnonzero(steps)
    return (
        pd.DataFrame(words, columns=["sentence", "word", "part"]).rename_axis("id"),
        pd.DataFrame({"source": below, "target": below + steps[below]}),
    )


def macro_f1(true: pd.Series, predicted: pd.Series) -> float:
    """The task's own measure: the mean F1 of the relations but Other, with direction counted.

    A label is a relation and its direction, such as Cause-Effect(e2,e1).
    """
    asked, given = (labels.str.partition("(")[0] for labels in (true, predicted))
    scores = [
        2 * sum((asked == name) & (true == predicted)) / (sum(asked == name) + sum(given == name))
        for name in sorted(set(asked) - {"Other"})
    ]
    return float(np.mean(scores))


def read_sentences(path: Path, seed: int) -> pd.DataFrame:
    """The task has no validation split, so a tenth of its training sentences become one."""
    sentences = pd.read_parquet(path, columns=["id", "text", "label", "split"]).astype(str)
    sentences["text"] = sentences.text.str.split().str.join(" ")
    for unmarked in sentences.id[~sentences.text.str.match(MARKED)]:
        raise ValueError(f"sentence {unmarked} must mark <e1>one</e1> and then <e2>another</e2>")
    chosen = np.random.default_rng(seed).random(len(sentences)) < 0.1
    sentences.loc[chosen & (sentences.split == "train"), "split"] = "val"
    return sentences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="Parquet with id, text, label and split")
    parser.add_argument("--quick", action="store_true", help="every eighth sentence")
    parser.add_argument("--seed", type=int, default=0, help="which sentences validate")
    arguments = parser.parse_args()
    try:
        sentences = read_sentences(arguments.table, arguments.seed)[:: 8 if arguments.quick else 1]
    except (OSError, ValueError) as error:
        parser.error(f"can't read {arguments.table}: {error}")

    words, edges = parse(sentences)
    sentences = sentences.set_index("id")
    true = sentences.label[sentences.split == "test"]
    codes, vocabulary = pd.factorize(words.word)
    vectors = list(embed(list(vocabulary)))
    nodes = words.assign(word=[vectors[code] for code in codes]).join(
        sentences.loc[sentences.split != "test", ["label", "split"]], on="sentence"
    )

    with TemporaryDirectory() as folder:
        store = hopline.open(folder)
        groups = {"group_column": "sentence", "part_column": "part"}
        store.ingest("trees", edges=edges, nodes=nodes, directed=True, **groups)

        def predict(**propagation: object) -> pd.Series:
            store.train("trees", gates=False, **propagation)
            found = store.predict("trees", true.index)["predictions"]
            return pd.Series([prediction["label"] for prediction in found], true.index)

        alone = predict(hops=0)
        # Each word beside its dependents and beside its head.
        graph = predict(hops=1, filter="stack", direction="both", normalization="mean")

    print(f"{len(true):,} of {len(sentences):,} sentences tested; {len(words):,} words")
    print("| Model | Macro-F1, % | Accuracy, % |\n|---|---|---|")
    for title, labels in [("No graph", alone), ("Graph, hops=1", graph)]:
        f1, accuracy = macro_f1(true, labels), np.mean(true == labels)
        print(f"| {title} | {100 * f1:.1f} | {100 * accuracy:.1f} |")


if __name__ == "__main__":
    main()
