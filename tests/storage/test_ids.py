import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from hopline.storage.arrays.ids import IdIndex

# Shared stems and zero bytes, around the length at which an id stops fitting in its slot.
ids = st.builds(
    str.__add__, st.sampled_from(["", "a" * 7, "a" * 10, "é" * 9]), st.text("a\0b", max_size=4)
)


@given(st.lists(ids), st.lists(ids))
def test_the_index_agrees_with_a_dictionary(stored, asked):
    rows = {node: row for row, node in reversed(list(enumerate(stored)))}
    index, earlier = IdIndex.build(pa.array(["cut", *stored], pa.string())[1:])
    assert earlier.tolist() == [-1 if rows[n] == row else rows[n] for row, n in enumerate(stored)]
    expected = [rows.get(node, -1) for node in asked]
    assert index.find(pa.array(asked, pa.string())).tolist() == expected
    assert index.find_text(asked).tolist() == expected
    assert index.to_arrow().to_pylist() == stored


def test_the_hash_is_part_of_the_format():
    index, _ = IdIndex.build(pa.array(["007", "7", "a long id, past the inline limit"]))
    assert index.hashes(0)[:2].tolist() == [17590859026302416948, 4789345982026355809]
    assert index.hashes(0, np.arange(len(index)) == 1)[:2].tolist() == [0, 4789345982026355809]
    assert (index.slots[:, 1] & np.uint64(0xFFFFFFFF)).tolist() == [3, 1, 2, 0, 0, 0, 0]
