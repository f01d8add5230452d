"""Group commit: concurrent writes share one transaction, and so its statements and its fsync."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

# The longest wait for writes that are still being prepared. More gives larger groups, and adds
# latency to a write whose siblings are slow.
_MAX_DELAY_SECONDS = 0.01


@dataclass
class _Group[Item, Result]:
    items: list[Item] = field(default_factory=list)
    results: Future[Sequence[Result]] = field(default_factory=Future)


class GroupCommitter:
    """The first writer of a group is its leader, which commits for all. There is no thread."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._open_groups: dict[Hashable, _Group[Any, Any]] = {}
        self._committing_groups: dict[Hashable, _Group[Any, Any]] = {}

    def commit_item[Item, Result](
        self,
        key: Hashable,
        item: Item,
        commit_items: Callable[[Sequence[Item]], Sequence[Result]],
        count_siblings: Callable[[], int],
    ) -> Result:
        """Return the result for `item` once `commit_items` has returned, or raise its exception.

        Items with the same `key` join one group until the previous group has been committed.
        `count_siblings` gives the number that are being prepared. The leader waits briefly while
        they outnumber its group, so that half of the writers compute while the others commit.
        """
        with self._condition:
            group: _Group[Item, Result] = self._open_groups.setdefault(key, _Group())
            index = len(group.items)
            group.items.append(item)
            self._condition.notify_all()
        if index == 0:
            try:
                self._close_group(key, group, count_siblings)
                group.results.set_result(commit_items(group.items))
            except BaseException as error:
                group.results.set_exception(error)
            finally:
                self._remove_group(key, group)
        return group.results.result()[index]

    def _close_group(
        self, key: Hashable, group: _Group[Any, Any], count_siblings: Callable[[], int]
    ) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: len(group.items) >= count_siblings(), _MAX_DELAY_SECONDS
            )
            self._condition.wait_for(lambda: key not in self._committing_groups)
            self._committing_groups[key] = self._open_groups.pop(key)

    def _remove_group(self, key: Hashable, group: _Group[Any, Any]) -> None:
        """`group` is still open if its leader was interrupted while it waited."""
        with self._condition:
            for groups in (self._open_groups, self._committing_groups):
                if groups.get(key) is group:
                    del groups[key]
            self._condition.notify_all()
