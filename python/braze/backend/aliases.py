"""Results that share memory. They must share a version counter too, through which autograd notices a write."""

from collections import Counter

from torch import fx

from braze.backend.nodes import results_of
from braze.backend.tensors import storages_of


def aliased_results(graph: fx.Graph) -> set[fx.Node]:
    """The results, saved ones included, that lie in another's memory. Aliases of inputs are AOTAutograd's to make."""
    results = [result for result in results_of(graph) if isinstance(result, fx.Node)]
    owners = Counter(storage for result in results for storage in storages_of(result))
    for node in graph.find_nodes(op="placeholder"):
        for storage in storages_of(node):
            del owners[storage]
    return {result for result in results if any(owners[storage] > 1 for storage in storages_of(result))}
