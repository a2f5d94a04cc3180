"""A plug-in's fitted estimator as release 0.2.0 stored it: nested lists that start with a tag."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np


def estimator(stored: list[Any], users_names: Container[str], code: Callable[[str], Any]) -> Any:
    """Rebuild the estimator. `code` gives the plug-in's class or function of a name, or raises."""
    from scipy import sparse
    from sklearn.tree._tree import Tree
    from sklearn.utils import all_estimators

    library = {name: kind for name, kind in all_estimators() if f"own {name}" not in users_names}

    def decoded(value: list[Any]) -> Any:
        match value:
            case ["plain", plain]:
                return plain
            case ["scalar", array]:
                return decoded(array)[0]
            case ["array", "object" | "str" as dtype, shape, items]:
                return np.fromiter(decoded(items), object).astype(dtype).reshape(shape)
            case ["list", *items]:
                return list(map(decoded, items))
            case ["tuple", *items]:
                return tuple(map(decoded, items))
            case ["dict", *pairs]:
                return {decoded(key): decoded(item) for key, item in pairs}
            case ["sparse", data, indices, starts, shape]:
                return sparse.csr_matrix((data, indices, starts), shape=tuple(shape))
            case ["random", state]:
                random = np.random.RandomState()
                random.set_state(decoded(state))
                return random
            case ["tree", shape, state]:
                return _filled_tree(Tree(*decoded(shape)), decoded(state))
            case ["code", name]:
                return code(name)
            case ["object", name, attributes]:
                restored: Any = object.__new__(library.get(name) or code(f"own {name}"))
                vars(restored).update(decoded(attributes))
                return restored
        raise ValueError("the file is damaged")

    return decoded(stored)


def _filled_tree(tree: Any, state: dict[str, Any]) -> Any:
    columns = state["nodes"]
    nodes = np.zeros(len(columns["feature"]), tree.__getstate__()["nodes"].dtype)
    for name in nodes.dtype.names or ():
        nodes[name] = columns[name]
    tree.__setstate__(state | {"nodes": nodes, "node_count": len(nodes)})
    return tree
