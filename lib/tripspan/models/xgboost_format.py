"""Trees held as arrays, handed to XGBoost in its documented model schema."""

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from tripspan.errors import StorageError

if TYPE_CHECKING:
    from tripspan.models.trees import Tree

_UBJSON_TYPES = {"float32": b"d", "int32": b"l", "int64": b"L", "uint8": b"U"}


def build_booster(trees: "list[Tree]", columns: int, outputs: int) -> Any:
    """An XGBoost model in which tree i adds to output `i % outputs`."""
    import xgboost

    model = {
        "gbtree_model_param": {"num_trees": str(len(trees)), "num_parallel_tree": "1"},
        "tree_info": [index % outputs for index in range(len(trees))],
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "trees": [_describe(tree, index, columns) for index, tree in enumerate(trees)],
    }
    shape = {"base_score": "0", "num_class": "0", "num_feature": str(columns), "num_target": str(outputs)}
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": shape,
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return xgboost.Booster(model_file=bytearray(_ubjson({"learner": learner, "version": [2, 1, 0]})))


def _describe(tree: "Tree", index: int, columns: int) -> dict[str, Any]:
    """One tree in XGBoost's schema."""
    size = len(tree.left)
    splits = np.flatnonzero(tree.left != -1)
    children = tree.left[splits]
    # XGBoost trusts these numbers, and would read out of bounds or never end.
    sound = np.array_equal(np.sort(children), np.arange(1, size - 1, 2)) and size % 2 and (children > splits).all()
    if not (sound and len(tree.feature) == size and 0 <= tree.feature.min() <= tree.feature.max() < columns):
        raise StorageError("The saved model is damaged: its trees do not hold together. Train it again.")
    parents = np.full(size, 2**31 - 1, np.int32)
    parents[children] = parents[children + 1] = splits
    return {
        "id": index,
        "tree_param": {"num_nodes": str(size), "num_feature": str(columns), "size_leaf_vector": "1"},
        "left_children": tree.left,
        "right_children": np.where(tree.left > 0, tree.left + 1, tree.left),
        "parents": parents,
        "split_indices": tree.feature.astype(np.int32),
        "split_conditions": tree.value,
        **dict.fromkeys(["default_left", "split_type"], np.zeros(size, np.uint8)),
        **dict.fromkeys(["base_weights", "loss_changes", "sum_hessian"], np.zeros(size, np.float32)),
        **dict.fromkeys(["categories", "categories_nodes"], np.zeros(0, np.int32)),
        **dict.fromkeys(["categories_segments", "categories_sizes"], np.zeros(0, np.int64)),
    }


def _ubjson(value: Any) -> bytes:
    """XGBoost's binary JSON, whose typed arrays load a large forest many times faster than text."""
    match value:
        case np.ndarray():
            header = b"[$" + _UBJSON_TYPES[value.dtype.name] + b"#" + _ubjson(len(value))
            return header + value.astype(value.dtype.newbyteorder(">")).tobytes()
        case dict():
            return b"".join([b"{", *(_ubjson(key)[1:] + _ubjson(item) for key, item in value.items()), b"}"])
        case list():
            return b"".join([b"[#", _ubjson(len(value)), *map(_ubjson, value)])
        case str():
            return b"S" + _ubjson(len(value)) + value.encode()
    return b"L" + struct.pack(">q", value)
