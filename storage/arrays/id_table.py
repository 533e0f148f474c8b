"""The hash table behind `IdIndex`. Its layout and its hash are part of the store's format.

A slot is two 64-bit words. An id of up to 11 bytes lies in the slot itself, so finding it costs
one cache miss: bytes 0 to 7 in the first word, and bytes 8 to 10 and the length in the upper half
of the second. A longer id leaves its hash in the first word and LONG in that upper half, and is
compared with the stored text. The lower half is the row plus 1, and 0 marks an empty slot.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from hopline._arrays import Int32s, Int64s, Mask, UInt8s, UInt64s
from hopline._native import inlined, instruction, native, prefetch

INLINE_BYTES = 11
LONG = np.uint64(0xFF000000)
BUCKETS = 1 << 10
"""Equal ranges of the hash, by which a large table is built in partitions."""
BATCH = 512
AHEAD = 16
"""An id's slot is prefetched so many ids before it is looked at."""


@instruction
def _load_word(typing: Any, text: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(text, numba.int64), emit


@inlined
def _low_bytes(word: Any, count: int) -> Any:
    half = np.uint64(4 * count)  # a shift by 64 in one step is undefined
    return word & (((np.uint64(1) << half) << half) - np.uint64(1))


@inlined
def _word(text: UInt8s, start: int, stop: int) -> Any:
    """Up to 8 bytes of text[start:stop], little-endian and padded with zeros."""
    size = min(max(stop - start, 0), 8)
    if start + 8 <= len(text):
        return _low_bytes(_load_word(text, start), size)
    word = np.uint64(0)
    for byte in range(size):
        word |= np.uint64(text[start + byte]) << np.uint64(8 * byte)
    return word


@inlined
def _mix(word: Any) -> Any:
    """The finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def _hash(word: Any, tail: Any) -> Any:
    return _mix(word ^ (tail * np.uint64(0x9E3779B97F4A7C15)))


@inlined
def _key(text: UInt8s, start: int, stop: int) -> tuple[Any, Any]:
    if stop - start <= INLINE_BYTES:
        tail = _word(text, start + 8, stop) | np.uint64((stop - start) << 24)
        return _word(text, start, stop), tail
    word = np.uint64(stop - start)
    for at in range(start, stop, 8):
        word = _mix(word ^ _word(text, at, stop))
    return word, LONG


@native
def _keys(text: UInt8s, offsets: Int64s, first: int, count: int, keys: UInt64s) -> None:
    """Each id's first word, the upper half of its second, and its hash."""
    for i in range(count):
        word, tail = _key(text, offsets[first + i], offsets[first + i + 1])
        keys[i, 0], keys[i, 1], keys[i, 2] = word, tail, _hash(word, tail)


@inlined
def _home(digest: Any, slots: int) -> Any:
    return np.int64(((digest >> np.uint64(32)) * np.uint64(slots)) >> np.uint64(32))


@native
def _same(text: UInt8s, offsets: Int64s, row: int, other: UInt8s, start: int, stop: int) -> bool:
    shift = offsets[row] - start
    if offsets[row + 1] - shift != stop:
        return False
    for at in range(start, stop, 8):
        if _word(text, at + shift, stop + shift) != _word(other, at, stop):
            return False
    return True


@native
def _find_near_home(
    slots: UInt64s, asked: UInt8s, offsets: Int64s, rows: Int32s, keys: UInt64s, missed: UInt64s
) -> int:
    """Look in each id's first two slots, where nine in ten short ids lie, without a branch.

    `keys` gets each id's two words and its first slot. `missed` lists those that weren't found, and
    their number is returned. Unsigned indices spare numba's test for a negative one.
    """
    one, half, last, misses = np.uint64(1), np.uint64(32), np.uint64(len(slots) - 1), np.uint64(0)
    for step in range(len(rows) + AHEAD):
        if step < len(rows):
            at = np.uint64(step)
            start, size = offsets[at], offsets[at + one] - offsets[at]
            if size <= INLINE_BYTES and start + 16 <= len(asked):
                word = _low_bytes(_load_word(asked, start), min(size, 8))
                tail = _low_bytes(_load_word(asked, start + 8), max(size - 8, 0))
                tail |= np.uint64(size << 24)
            else:
                word, tail = _key(asked, start, start + size)
            home = _home(_hash(word, tail), len(slots))
            keys[at, 0], keys[at, 1], keys[at, 2] = word, tail, home
            prefetch(slots, 2 * home)
            prefetch(slots, 2 * home + 2)
        if step >= AHEAD:
            at, found = np.uint64(step - AHEAD), np.uint64(0)
            word, tail = keys[at, 0], keys[at, 1]
            for slot in (keys[at, 2], min(keys[at, 2] + one, last)):
                differs = (slots[slot, 0] ^ word) | (slots[slot, 1] >> half ^ tail)
                found |= (slots[slot, 1] & np.uint64(0xFFFFFFFF)) * np.uint64(differs == 0)
            rows[at], missed[misses] = np.int64(found) - 1, at
            misses += np.uint64((found == 0) | (tail == LONG))
    return int(misses)


@native
def probe(
    slots: UInt64s,
    text: UInt8s,
    offsets: Int64s,
    asked: UInt8s,
    asked_offsets: Int64s,
    rows: Int32s,
    insert: UInt64s | None,
) -> None:
    """Set `rows` to the row of each id that is asked for, or to -1.

    To build the table, ask for its own ids and give `slots` again as `insert`: an id that is not
    found is then added, so only one that repeats an earlier id gets a row.
    """
    keys, missed = np.empty((BATCH, 3), np.uint64), np.empty(BATCH, np.uint64)
    size = len(slots)
    for first in range(0, len(rows), BATCH):
        batch = rows[first : first + BATCH]
        misses = _find_near_home(slots, asked, asked_offsets[first:], batch, keys, missed)
        for i in missed[:misses]:
            word, tail, slot, at = keys[i, 0], keys[i, 1], np.int64(keys[i, 2]), first + np.int64(i)
            while True:
                row = np.int64(slots[slot, 1] & np.uint64(0xFFFFFFFF)) - 1
                if row < 0:
                    break
                if slots[slot, 0] == word and slots[slot, 1] >> np.uint64(32) == tail:
                    start, stop = asked_offsets[at], asked_offsets[at + 1]
                    if tail != LONG or _same(text, offsets, int(row), asked, start, stop):
                        break
                slot = slot + 1 if slot + 1 < size else np.int64(0)
            rows[at] = row
            if insert is not None and row < 0:
                insert[slot, 0] = word
                insert[slot, 1] = tail << np.uint64(32) | np.uint64(at + 1)


@native
def hashes(text: UInt8s, offsets: Int64s, seed: int, chosen: Mask | None) -> UInt64s:
    """A seeded hash of each id, or of the `chosen` ones alone."""
    keys = np.empty((1, 3), np.uint64)
    result = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(result)):
        if chosen is not None and not chosen[row]:
            continue
        _keys(text, offsets, row, 1, keys)
        result[row] = _mix(keys[0, 2] + _mix(np.uint64(seed + 1)))
    return result


@native
def entries_by_bucket(text: UInt8s, offsets: Int64s, first_row: int) -> tuple[UInt64s, Int64s]:
    """The slot that each id will fill, in the order of the buckets, and where each one starts."""
    keys = np.empty((len(offsets) - 1, 3), np.uint64)
    _keys(text, offsets, 0, len(keys), keys)
    starts = np.zeros(BUCKETS + 1, np.int64)
    for row in range(len(keys)):
        starts[_home(keys[row, 2], BUCKETS) + 1] += 1
    for bucket in range(BUCKETS):
        starts[bucket + 1] += starts[bucket]
    entries, cursor = np.empty((len(keys), 2), np.uint64), starts.copy()
    for row in range(len(keys)):
        bucket = _home(keys[row, 2], BUCKETS)
        entries[cursor[bucket], 0] = keys[row, 0]
        entries[cursor[bucket], 1] = keys[row, 1] << np.uint64(32) | np.uint64(first_row + row + 1)
        cursor[bucket] += 1
    return entries, starts


@native
def fill(
    slots: UInt64s,
    size: int,
    first_slot: int,
    entries: UInt64s,
    text: UInt8s,
    offsets: Int64s,
    repeats: Int64s,
) -> int:
    """Add entries to the `slots` from `first_slot` on of a table of `size`, without wrapping round.

    `repeats` gathers how many repeat an id, the least such row, and the row that it repeats. Only
    long ids with equal hashes need `text`. Given none, this stops there. Gives how many were done.
    """
    low, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    for at in range(len(entries)):
        word, tail = entries[at, 0], entries[at, 1] >> half
        row, slot = np.int64(entries[at, 1] & low) - 1, _home(_hash(word, tail), size) - first_slot
        while True:
            earlier = np.int64(slots[slot, 1] & low) - 1
            if earlier < 0:
                slots[slot, 0], slots[slot, 1] = word, entries[at, 1]
                break
            if slots[slot, 0] == word and slots[slot, 1] >> half == tail:
                if tail == LONG and len(offsets) == 0:
                    return at
                if tail != LONG or _same(
                    text, offsets, int(earlier), text, offsets[row], offsets[row + 1]
                ):
                    if repeats[0] == 0 or row < repeats[1]:
                        repeats[1], repeats[2] = row, earlier
                    repeats[0] += 1
                    break
            slot += 1
    return len(entries)
