"""Shares the buckets out among threads.

A *task* is a run of small buckets for one kernel call, or one large bucket in several parts. A *wave* is the
tasks whose children are all in earlier waves, so they can run side by side. Both depend only on the tree, so
the answer is the same on any number of threads.
"""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.buckets import Tree, message_size
from msrf_graph.backends.junction_tree.vectors import WIDTH
from msrf_graph.backends.junction_tree.walk import LARGE_BLOCK, split
from msrf_graph.kernels import inline, kernel, loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.grouping import grouped

BUCKET_WORK = 300
"""The table entries that take as long as a bucket's overhead."""

_LEAST_PART = 1 << 17  # work that repays handing it to a thread
_MOST_PART = 1 << 26  # a kernel call, which Ctrl-C cannot stop
_PARTS = 16  # of a wave, if it has the work
_SUBTREES = 32  # small subtrees are packed into about so many tasks,
_PATH = 4  # and a task that follows a path above them may be so many times as long
_SPARE_SUMS = 1 << 18  # entries that are too few to be worth saving


class Task(NamedTuple):
    buckets: np.ndarray  # ascending
    parts: int  # more than 1 only for a single large bucket
    sums: slice  # its place in the wave's array of children's probabilities


Wave = tuple[Task, ...]


def one_wave(tree: Tree, first: int, last: int) -> tuple[Wave, ...]:
    """Buckets first..last-1 in a single task."""
    return ((Task(np.arange(first, last), 1, slice(0, int(tree.messages[-1]) + WIDTH)),),)


def waves_of(cardinalities: np.ndarray, tree: Tree, first: int, last: int, work: float) -> tuple[Wave, ...]:
    """The waves of buckets first..last-1, which take at most `work`. It sets `pieces` and `copies`."""
    if first == last:
        return ()
    if work + BUCKET_WORK * (last - first) < 2 * _LEAST_PART:
        return one_wave(tree, first, last)
    task_of, levels, works, sums = _tasks(cardinalities, tree, first, last)
    buckets = grouped(task_of, len(levels))
    room = max(int(sums.max()), _SPARE_SUMS)  # a wave needs no more memory than its largest task would
    waves: list[list[int]] = []
    level_before = -1
    taken = 0  # of the room, by the last wave
    for task in np.lexsort((-works, levels)).tolist():  # level by level, the largest first
        if levels[task] != level_before or taken + sums[task] > room:
            waves.append([])
            level_before = levels[task]
            taken = 0
        waves[-1].append(task)
        taken += sums[task]

    def cut(wave: list[int]) -> Wave:
        """The wave's tasks, with each large bucket cut into parts."""
        part = min(max(sum(works[task] for task in wave) / _PARTS, _LEAST_PART), _MOST_PART)
        tasks = []
        start = 0
        for task in wave:
            own = first + buckets[task]
            parts = 1
            size = int(sums[task])
            if len(own) == 1 and works[task] >= 2 * part:
                parts, size = _cut(cardinalities, tree, own[0], int(works[task] / part))
            tasks.append(Task(own, parts, slice(start, start + size + WIDTH)))  # vectors read past the end
            start += size + WIDTH
        return tuple(tasks)

    return tuple(map(cut, waves))


@interpretable
@kernel
def _tasks(cardinalities: np.ndarray, tree: Tree, first: int, last: int) -> tuple[np.ndarray, ...]:
    """Group the buckets into tasks.

    Returns each bucket's task, and then for each task: its level, which is above those of its children; its
    work; and the most entries that one of its buckets needs for its children's p(s).
    """
    count = last - first
    own = np.empty(count)  # each bucket's work
    below = np.empty(count)  # the work of each bucket's subtree, or inf if that has a large bucket
    parents = np.empty(count, np.int64)
    total = 0.0
    for b in range(count):
        own[b] = BUCKET_WORK + float(message_size(tree, first + b)) * cardinalities[tree.variables[first + b]]
        below[b] = own[b] if own[b] < 2 * _LEAST_PART else np.inf
        parents[b] = -1
        total += own[b]
        for operand in tree.operands[tree.operand_starts[first + b] : tree.operand_starts[first + b + 1]]:
            if operand < 0:
                parents[~operand - first] = b
                below[b] += below[~operand - first]
    grain = min(max(total / _SUBTREES, _LEAST_PART), _MOST_PART / _PATH)

    task_of = np.empty(count, np.int32)
    levels = np.zeros(count, np.int64)
    works = np.zeros(count)
    tasks = 0
    for b in range(count - 1, -1, -1):  # pack the small subtrees, at level 0
        if parents[b] >= 0 and below[parents[b]] <= grain:
            task_of[b] = task_of[parents[b]]
        elif below[b] <= grain:
            if not tasks or works[tasks - 1] + below[b] > grain:
                tasks += 1
            task_of[b] = tasks - 1
            works[tasks - 1] += below[b]
    packed = tasks

    alone = np.zeros(count, np.bool_)  # whether a task is one large bucket
    sums = np.zeros(count, np.int64)
    for b in range(count):  # each other bucket joins the task that it waits for, or starts a new one
        latest: Any = -1  # the one task that the bucket must wait for longest, if there is one
        level = -1
        size = 0
        for operand in tree.operands[tree.operand_starts[first + b] : tree.operand_starts[first + b + 1]]:
            if operand < 0:
                size += message_size(tree, ~operand)
                task = np.int64(task_of[~operand - first])
                if levels[task] >= level and task != latest:
                    latest = task if levels[task] > level else -1
                    level = levels[task]
        if below[b] > grain:
            large = own[b] >= 2 * _LEAST_PART
            if large or latest < packed or alone[latest] or works[latest] > _PATH * grain:
                latest = tasks
                levels[latest] = level + 1
                alone[latest] = large
                tasks += 1
            task_of[b] = latest
            works[latest] += own[b]
        sums[task_of[b]] = max(sums[task_of[b]], size)
    return task_of, levels[:tasks], works[:tasks], sums[:tasks]


@inline
def _lacks(tree: Tree, child: int, variable: int) -> bool:
    for at in range(tree.starts[child], tree.starts[child + 1]):  # noqa: SIM110
        if tree.separators[at] == variable:
            return False
    return True


@inline
def _sums_without(tree: Tree, children: np.ndarray, variable: int) -> int:
    """The entries of the sums, with their copies, of the children that lack a variable."""
    size = 0
    for operand in children:
        if operand < 0 and _lacks(tree, ~operand, variable):
            size += tree.copies[~operand] * message_size(tree, ~operand)
    return size


@loop
def _cut(cardinalities: np.ndarray, tree: Tree, bucket: int, wanted: int) -> tuple[int, int]:
    """Cut a bucket into about so many parts. Returns their number, and the entries of its children's sums.

    A child that lacks a variable which is cut needs copies of its sums, so those that few lack go first.
    """
    children = tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]
    first = tree.starts[bucket]
    last = tree.starts[bucket + 1] - 1
    end = first + split(cardinalities, tree, bucket)[0]  # of the variables that may be cut: the outer ones,
    states = np.int64(cardinalities[tree.variables[bucket]])
    if first <= last and states * cardinalities[tree.separators[last]] > LARGE_BLOCK:
        end = last + 1  # and one that is taken in tiles
    size = _sums_without(tree, children, np.int64(-1))
    room = 2 * size + _SPARE_SUMS
    parts = 1
    while parts < wanted:
        best = -1
        copied = 0
        for at in range(first, end):
            lacking = _sums_without(tree, children, np.int64(tree.separators[at]))
            if tree.pieces[at] == 1 and (best < 0 or lacking < copied):
                best = at
                copied = lacking
        if best < 0:
            break
        most: Any = np.int64(cardinalities[tree.separators[best]])
        if best == last:
            most //= WIDTH
        needed = (wanted + parts - 1) // parts
        # A few pieces of unequal size would leave threads idle.
        pieces = most if most < 2 * needed else needed
        if copied:
            pieces = min(pieces, 1 + (room - size) // copied)
        if pieces < 2:
            break
        tree.pieces[best] = pieces
        parts *= pieces
        size += (pieces - 1) * copied
        for operand in children:
            if operand < 0 and _lacks(tree, ~operand, tree.separators[best]):
                tree.copies[~operand] *= pieces
    return parts, size
