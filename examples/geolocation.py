"""Place airports whose position is hidden, from their names and the routes between them."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import hopline

EARTH_RADIUS_KM = 6371.0
POSITION = ["latitude", "longitude"]


def read_flights(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The airports that have a route, and the routes.

    City, country, codes, altitude, time zone and airline give the place away, and are never read.
    """

    def read(name: str, columns: dict[int, str]) -> pd.DataFrame:
        table = pd.read_csv(folder / name, header=None, usecols=list(columns), na_values=r"\N")
        return table.rename(columns=columns)

    airports = read("airports.dat", {0: "id", 1: "name", 6: "latitude", 7: "longitude"})
    routes = read("routes.dat", {3: "source", 5: "target"})
    routes = routes[routes.isin(set(airports.id)).all(axis=1)].astype(int)
    return airports[airports.id.isin(routes.to_numpy().ravel())].set_index("id"), routes


def cut_map(points: np.ndarray, known: np.ndarray, most: int) -> np.ndarray:
    """Each point's leaf in a k-d tree that is built on the `known` points, `most` to a leaf."""
    leaves = np.zeros(len(points), int)
    if known.sum() > most:
        along = points[:, points[known].std(axis=0).argmax()]
        low = along <= np.median(along[known])
        if (known & ~low).any():
            leaves[low] = cut_map(points[low], known[low], most)
            leaves[~low] = cut_map(points[~low], known[~low], most) + leaves.max() + 1
    return leaves


def distance_km(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the great circle, between rows of latitude and longitude in degrees."""
    a, b = np.radians(a), np.radians(b)
    north, east = np.sin((a - b) / 2).T ** 2
    return (
        2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(north + np.cos(a[:, 0]) * np.cos(b[:, 0]) * east))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds airports.dat and routes.dat")
    parser.add_argument("--quick", action="store_true", help="larger regions, and two hops only")
    parser.add_argument("--seed", type=int, default=0, help="which airports are hidden")
    arguments = parser.parse_args()
    try:
        airports, routes = read_flights(arguments.folder)
    except (OSError, ValueError) as error:
        parser.error(f"can't read OpenFlights from {arguments.folder}: {error}")

    positions = airports[POSITION].to_numpy()
    split = np.random.default_rng(arguments.seed).choice(
        ["train", "val", "test"], len(airports), p=[0.6, 0.2, 0.2]
    )
    known = split == "train"
    regions = cut_map(positions, known, most=128 if arguments.quick else 16)
    centres = airports[known].groupby(regions[known])[POSITION].median()
    nodes = airports[["name"]].assign(label=np.where(split == "test", None, regions), split=split)

    with TemporaryDirectory() as folder:
        store = hopline.open(folder)
        store.ingest("flights", edges=routes, nodes=nodes, column={"name": "text"})

        def errors_km(hops: int) -> np.ndarray:
            store.train("flights", hops=hops, normalization="mean", gates=False)
            found = store.predict("flights", airports.index)["predictions"]
            return distance_km(centres.loc[[int(p["label"]) for p in found]].to_numpy(), positions)

        depths = [2] if arguments.quick else [2, 3, 4]
        errors = {hops: errors_km(hops) for hops in [0, *depths]}

    best = min(depths, key=lambda hops: np.median(errors[hops][split == "val"]))
    print(f"{sum(split == 'test'):,} of {len(airports):,} airports hidden; {len(centres)} regions")
    print("| Model | Median error, km | Within 161 km, % |\n|---|---|---|")
    for title, error in [
        ("No graph", errors[0]),
        (f"Graph, hops={best}", errors[best]),
        ("The true region's centre", distance_km(centres.loc[regions].to_numpy(), positions)),
    ]:
        hidden = error[split == "test"]
        print(f"| {title} | {np.median(hidden):.0f} | {100 * np.mean(hidden <= 161):.1f} |")


if __name__ == "__main__":
    main()
