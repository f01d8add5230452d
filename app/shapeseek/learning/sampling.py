"""Class-balanced sampling."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable


def select_class_balanced(label_sets: Iterable[Collection[Hashable]], max_count: int) -> list[int]:
    """Return the indexes of the first item of each class, then of the second, and so on.

    Truncation at `max_count` therefore keeps rare classes complete. `label_sets` has the labels
    of each item; an item with several is ranked by the one that has occurred least.

    >>> select_class_balanced([["pit"], ["pit"], ["pit"], ["crack"]], 3)
    [0, 3, 1]
    """
    label_counts = Counter[Hashable]()
    ranks = []
    for labels in label_sets:
        ranks.append(min(label_counts[label] for label in labels))
        label_counts.update(set(labels))
    return sorted(range(len(ranks)), key=ranks.__getitem__)[:max_count]
