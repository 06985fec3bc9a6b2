"""An order of elimination that keeps a Cholesky factor sparse, by approximate minimum degree.

The method is that of Amestoy, Davis and Duff, An approximate minimum degree ordering algorithm (1996). Each
step eliminates a node of least degree. It stays in the *quotient graph* as an *element*, the clique of its
neighbours, so the fill is never listed. Nodes with equal neighbourhoods are merged into *supervariables*, which
become the factor's *supernodes*. After pivot p with element L_p, the degree of a node i in L_p is bounded by

    |neighbours of i outside L_p| + |L_p without i| + the sum of |L_e without L_p| over i's other elements e.

Unlike a library's, this ordering stops once the rest is as good as dense, or plainly too large to factorise.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from relaxkit.linalg.arrays import Bools, Ints, Sparse, ranges
from relaxkit.linalg.jit import Kernel

_LARGEST_CORE = 16_000
"""A dense matrix of this order takes 2 GB."""
_MOST_ENTRIES = 150_000_000
"""The entries of the factor outside the core: 1.2 GB."""
_HOPELESS_WORK = 1e9
"""The ordering gives up if supervariables * degree**2 passes this while they are too many for a core."""
_WIDEST_SUPERNODE = 96
"""Within a supernode the factorisation runs without BLAS."""
_SCATTER_COST, _PRODUCT_COST = 25.0, 1.5
"""A sparse update per entry, in units of a dense one. The members of a supervariable share the scattering."""
_DENSE_ROW = 10
"""A node with over this many times sqrt(order) neighbours is left to the core, since each update would scan them."""
_STEPS_PER_ENTRY = 100.0
"""About how many steps the interpreter would take for each entry of the pattern."""
_FIRST_ROOM, _MORE_ROOM = 8.0, 4
"""The elements get so many places for each entry of the pattern, and start again with this multiple if they run out."""


class TooMuchFill(Exception):
    """The factorisation would take more time or memory than it is worth."""


@dataclass(frozen=True, eq=False)
class Elimination:
    """The pattern of a supernodal Cholesky factor. Rows and columns are numbered in the order of elimination.

    Attributes
    ----------
    nodes : (order,) array
        The original number of each column.
    edges : (supernodes + 1,) array
        Supernode s has the columns from `edges[s]` up to `edges[s + 1]`. The last supernode is the dense core,
        and may be empty.
    starts, rows : arrays
        Supernode s has the rows `rows[starts[s] : starts[s + 1]]`. They are sorted, so its own come first.
    """

    nodes: Ints
    edges: Ints
    starts: Ints
    rows: Ints


def elimination_of(matrix: Sparse, last: Bools) -> Elimination:
    """Plan a factorisation, which is sparse for as long as that is quicker.

    Parameters
    ----------
    matrix : (n, n) CSR array
        Only its pattern is read, which must be symmetric.
    last : (n,) array of bool
        Nodes that must stay in the core. They come first there.

    Raises
    ------
    TooMuchFill
    """
    is_dense = np.diff(matrix.indptr) > _DENSE_ROW * np.sqrt(len(last))
    return _planned(matrix, last | is_dense, last, -1)


def elimination_up_to(matrix: Sparse, last: Bools, widest: int) -> Elimination:
    """Eliminate all but `last` until each node has more than `widest` neighbours. The rest is the core."""
    return _planned(matrix, last, last, widest)


def factor_entries(matrix: Sparse) -> float:
    """The size of a symmetric matrix's Cholesky factor; infinite if it is out of reach."""
    try:
        plan = elimination_of(matrix, np.zeros(matrix.shape[0], dtype=bool))
    except TooMuchFill:
        return np.inf
    widths = np.diff(plan.edges)
    return float(widths @ (np.diff(plan.starts) - widths / 2))


def _planned(matrix: Sparse, passive: Bools, leading: Bools, widest: int) -> Elimination:
    order, work = len(passive), _STEPS_PER_ENTRY * matrix.nnz
    pivots, size, following, starts, members, sizes = _quotient_graph(matrix, passive, widest, work)
    edges = np.append(0, np.cumsum(size[pivots]))
    if widest < 0 and order - edges[-1] > _LARGEST_CORE:
        raise TooMuchFill
    in_core = (size > 0) & ~leading
    in_core[pivots] = False
    heads = np.concatenate([pivots, leading.nonzero()[0], in_core.nonzero()[0]])
    nodes, position = np.empty((2, order), dtype=np.int64)
    _listing.for_work(work)(heads, following, nodes)
    position[nodes] = np.arange(order)
    # A supervariable only ever grows at its end, so the nodes that it had at any time lie side by side.
    rows = np.append(ranges(position[members], sizes), np.arange(edges[-1], order))
    starts = np.append(np.append(0, np.cumsum(sizes))[starts], len(rows))
    pattern = sparse.csr_array((np.empty(len(rows), dtype=bool), rows, starts), shape=(len(edges), order))
    pattern.sort_indices()
    return Elimination(nodes, np.append(edges, order), starts, pattern.indices.astype(np.int64))


def _quotient_graph(matrix: Sparse, passive: Bools, widest: int, work: float) -> tuple[Any, ...]:
    """The pivots, the supervariables and the elements, under the names that they have in `_minimum_degree`."""
    order, run = len(passive), _ordering.for_work(work)
    room = int(_FIRST_ROOM * matrix.nnz) + order
    while True:
        narrow, wide = np.zeros((9, order + 1), np.int32), np.zeros((10, order + 1), np.int64)
        members, sizes = np.empty((2, room), np.int32)
        graph = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), passive
        count = run(*graph, widest, tuple(narrow), tuple(wide), members, sizes, np.zeros(order, dtype=bool))
        if count >= 0:
            (size, following), (pivots, starts) = narrow[:2, :order], wide[:2]
            return (
                pivots[:count],
                size,
                following,
                starts[: count + 1],
                members[: starts[count]],
                sizes[: starts[count]],
            )
        room *= _MORE_ROOM


def _list_nodes(heads: Ints, following: Any, nodes: Ints) -> None:
    """List the nodes of these supervariables, one after another."""
    count = 0
    for node in heads:
        while node >= 0:
            nodes[count], node, count = node, following[node], count + 1


def _minimum_degree(
    indptr: Ints,
    links: Any,
    passive: Bools,
    widest: int,
    narrow: tuple[Any, ...],
    wide: tuple[Ints, ...],
    members: Any,
    sizes: Any,
    eliminated: Bools,
) -> int:
    """Fill the arrays, which start as zeros. Returns the number of pivots, or -1 if `members` is too short.

    A negative `widest` stops where a dense core is quicker.
    Passive nodes are never pivots. They occur in others' lists, but count in no degree and keep no list.
    """
    order = len(passive)
    # A supervariable is a linked list of nodes. Its head has its `size`, and the others have 0.
    size, following, tail = narrow[:3]
    # From links[indptr[i]], node i lists its `held[i]` elements and then its neighbours: `length[i]` in all.
    held, length = narrow[3:5]
    # The nodes of each degree are a doubly linked list that begins at `bucket[degree]`.
    degree, bucket, after, before = narrow[5:]
    # Element e, counted from 1, is members[starts[e - 1] : starts[e]]: its pivot, then that pivot's neighbours.
    # `sizes` has their sizes at the time. Its `weight` is |L_e|, or -1 once it is absorbed.
    pivots, starts, weight, outside = wide[:4]
    # Stamps: the last element that took in a node, that counted an element, and the last comparison of an item.
    seen, counted, compared = wide[4:7]
    # A hash table of the nodes' lists, with chaining.
    key, first_with_key, next_with_key = wide[7:]

    def enqueue(node: int) -> None:
        after[node], before[node] = bucket[degree[node]], -1
        before[after[node]], bucket[degree[node]] = node, node

    def dequeue(node: int) -> None:
        before[after[node]] = before[node]
        if before[node] < 0:
            bucket[degree[node]] = after[node]
        else:
            after[before[node]] = after[node]

    def is_new(node: int, element: int) -> bool:
        return bool(size[node] > 0 and not eliminated[node] and seen[node] != element)

    def form(element: int, pivot: int) -> None:
        """The new element takes in the pivot's neighbours and absorbs its elements."""
        end = starts[element - 1] + 1
        members[end - 1], sizes[end - 1] = pivot, size[pivot]
        for k in range(length[pivot]):
            item = links[indptr[pivot] + k]
            first, last = (starts[item - 1], starts[item]) if k < held[pivot] else (0, 1)
            for at in range(first, last):
                node = members[at] if k < held[pivot] else item
                if is_new(node, element):
                    members[end], sizes[end], seen[node], end = node, size[node], element, end + 1
                    weight[element] += 0 if passive[node] else size[node]
            if k < held[pivot]:
                weight[item] = -1
        starts[element] = end

    def count_outside(node: int, element: int) -> None:
        """Once all members of L_p are counted, `outside[e]` is |L_e without L_p|."""
        for k in range(indptr[node], indptr[node] + held[node]):
            item = links[k]
            if counted[item] != element:
                counted[item], outside[item] = element, weight[item]
            outside[item] -= size[node]

    def update(node: int, element: int) -> None:
        """Prune the node's list, bound its degree outside L_p, and enter it in the hash table."""
        base, beyond, total = indptr[node], 0, 0
        kept = base
        for k in range(base, base + held[node]):
            item = links[k]
            if weight[item] >= 0:
                links[kept], kept, beyond, total = item, kept + 1, beyond + outside[item], total + item
        elements_end = kept
        for k in range(base + held[node], base + length[node]):
            item = links[k]
            if is_new(item, element):
                links[kept], kept, total = item, kept + 1, total + item
                beyond += 0 if passive[item] else size[item]
        # The list has lost the pivot or one of its elements, which leaves room for the new one.
        links[kept] = links[elements_end]
        links[elements_end], held[node], length[node] = element, elements_end - base + 1, kept - base + 1
        degree[node], key[node] = min(degree[node], beyond), total % order
        next_with_key[node], first_with_key[key[node]] = first_with_key[key[node]], node

    def merge_into(node: int, stamp: int) -> int:
        """Merge into the node those after it in the hash table that have the same list, and count them."""
        # Elements and nodes are numbered alike, so each gets its own bit of the stamp, a multiple of 4.
        for k in range(length[node]):
            item = links[indptr[node] + k]
            compared[item] = max(compared[item], stamp) | (1 if k < held[node] else 2)
        other, merged = next_with_key[node], 0
        while other >= 0:
            alike = held[other] == held[node] and length[other] == length[node]
            alike = alike and 0 < size[other] <= _WIDEST_SUPERNODE - size[node]
            for k in range(length[other] if alike else 0):
                mark = compared[links[indptr[other] + k]]
                alike = alike and mark > stamp and mark & (1 if k < held[node] else 2) > 0
            if alike:
                following[tail[node]], tail[node] = other, tail[other]
                size[node], size[other], merged = size[node] + size[other], 0, merged + 1
            other = next_with_key[other]
        return merged

    for node in range(order + 1):
        bucket[node] = following[node] = first_with_key[node] = -1
    for node in range(order):
        size[node], tail[node], length[node] = 1, node, indptr[node + 1] - indptr[node]
        if not passive[node]:
            degree[node] = length[node]
            enqueue(node)
    left, supervariables, element, least, entries, stamp = order, order, 0, 0, 0.0, 0
    while True:
        while least <= order and bucket[least] < 0:
            least += 1
        if least > order or 0 <= widest < least:
            break
        if widest < 0 and (
            least * least * (_SCATTER_COST * supervariables / left + _PRODUCT_COST) > left * left
            or entries > _MOST_ENTRIES
            or (supervariables > _LARGEST_CORE and 1.0 * supervariables * least * least > _HOPELESS_WORK)
        ):
            break
        pivot = bucket[least]
        dequeue(pivot)
        if starts[element] + order > len(members):
            return -1
        pivots[element], element, eliminated[pivot] = pivot, element + 1, True
        left, supervariables = left - size[pivot], supervariables - 1
        form(element, pivot)
        entries += 1.0 * size[pivot] * (weight[element] + size[pivot])

        neighbours = members[starts[element - 1] + 1 : starts[element]]
        for node in neighbours:
            if not passive[node]:
                dequeue(node)
                count_outside(node, element)
        for node in neighbours:
            if not passive[node]:
                update(node, element)
        for member in neighbours:
            node = -1 if passive[member] else first_with_key[key[member]]
            if node >= 0:
                first_with_key[key[node]] = -1
            while node >= 0 and next_with_key[node] >= 0:
                if size[node]:
                    stamp += 4
                    supervariables -= merge_into(node, stamp)
                node = next_with_key[node]
        for node in neighbours:
            if size[node] > 0 and not passive[node]:
                # The external degree leaves out a supervariable's own nodes, and mostly gives a smaller factor.
                # The true degree gives the narrower cliques, and no fill at all on a band.
                own = size[node] if widest < 0 else 1
                degree[node] = min(degree[node] + weight[element], left) - own
                least = min(least, degree[node])
                enqueue(node)
    return element


_ordering, _listing = Kernel(_minimum_degree, allocates=False), Kernel(_list_nodes, allocates=False)
