"""Cutting text into words, and the words that say little."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.tables.arrow import integers, to_numpy
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.text import _words as split_words

MAX_TEXT_BYTES = 4 << 20

STOP_WORDS = """
    a an the this that these those some any each every all both either neither other such same own
    i me my myself we us our ours you your yours yourself he him his himself she her hers herself
    it its itself they them their theirs themselves who whom whose which what
    be am is are was were been being have has had having do does did doing
    can could may might must shall should will would s t d m ll re ve don doesn didn isn
    about above after against among as at before below between by down during for from in into of
    off on onto out over through to under until up upon with within without
    and or but nor if because although though while whether than so then
    here there where when why how now again also just only very too more most no not
""".split()  # noqa: SIM905
"""English words of grammar. In any language, a word in most of the documents counts as one too."""


def corpus_of(values: pa.Array) -> tuple[Corpus, pa.Array]:
    """Some texts, and the distinct words that their tokens stand for."""
    words, rows = words_of(values)
    coded, starts = pc.dictionary_encode(words), np.searchsorted(rows, np.arange(len(values) + 1))
    return Corpus.of(to_numpy(coded.indices), starts, len(coded.dictionary)), coded.dictionary


def words_of(values: pa.Array) -> tuple[pa.Array, Int64s]:
    """Every word in order, in lower case, and the row that it is from."""
    text = as_text(values)
    sizes = integers(pc.binary_length(text), 0)
    if sizes.max(initial=0) > MAX_TEXT_BYTES:
        raise BadValueError(
            int(sizes.argmax()),
            f"the text has {sizes.max():,} bytes, past the limit of {MAX_TEXT_BYTES:,}. Cut it "
            "into several documents.",
        )
    foreign = pc.invert(pc.string_is_ascii(text))
    if foreign.true_count:
        # One spelling for ligatures, full-width letters and accents.
        plain = pc.utf8_normalize(text.filter(foreign), "NFKC")
        # These scripts put no spaces between words, so a letter with its marks stands for one.
        plain = pc.replace_substring_regex(
            plain, r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\pM*", r" \0 "
        )
        text = pc.replace_with_mask(text, foreign, plain)
    return split_words(text)
