"""The hash by which two graphs are known to give the same features."""

import xxhash

from hopline.storage.arrays.ids import IdIndex


def graph_digest(ids: IdIndex, edges: str, features: str) -> str:
    digest = xxhash.xxh3_128(f"{edges} {features}".encode())
    digest.update(ids.offsets.data)
    digest.update(ids.text.data)
    return digest.hexdigest()
