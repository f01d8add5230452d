"""An inverted index of the words in a column's distinct values."""

import re
import threading
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.core.words import strip_plural

_WORD_PATTERN = re.compile(r"[^\W_]+")
# In short titles these are rare enough to get a high weight, although they describe nothing.
_STOP_WORDS = frozenset(["a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with"])


def extract_words(text: str) -> list[str]:
    """Return the distinct words of `text`, without stop words and plural endings.

    >>> extract_words("boxes with glass-covered batteries and a box")
    ['box', 'glass', 'covered', 'battery']
    """
    folded_text = unicodedata.normalize("NFKC", text).casefold()  # NFKC splits ligatures
    words = (word for word in _WORD_PATTERN.findall(folded_text) if word not in _STOP_WORDS)
    return list(dict.fromkeys(map(strip_plural, words)))


class WordIndex:
    """Concurrent searches can share one. It indexes a value when it is first searched."""

    def __init__(self) -> None:
        self._codes_by_word: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))
        self._word_counts = array("i")
        self._lock = threading.Lock()

    def find_codes(self, texts: Sequence[str], words: Sequence[str]) -> tuple[list[Array], Array]:
        """Return the codes of the `texts` that contain each of `words`, and each text's word count.

        `texts` are the column's distinct values, which only ever grow.
        """
        with self._lock:
            for code in range(len(self._word_counts), len(texts)):
                text_words = extract_words(texts[code])
                for word in text_words:
                    self._codes_by_word[word].append(code)
                self._word_counts.append(len(text_words))
            codes = [np.array(self._codes_by_word.get(word, ()), np.int32) for word in words]
            return codes, np.array(self._word_counts)
