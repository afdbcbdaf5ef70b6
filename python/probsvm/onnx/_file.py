"""What the export takes from the crate: a model file's contents, and the prediction constants."""

import json
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from .. import _core

# Defined in `src/python/export.rs`.
CONSTANTS = SimpleNamespace(**_core.get_prediction_constants())


@dataclass(frozen=True)
class Field:
    """A column of the schema."""

    name: str
    kind: str
    # Empty unless the column is categorical.
    levels: tuple[str, ...]
    # The kind of its second representation, if it has one.
    secondary: str | None = None
    # The code of a missing value, if a level stands for it.
    missing_code: float = np.nan

    @classmethod
    def from_json(cls, field: dict[str, Any]) -> Field:
        kind: Any
        kind, secondary = (
            value if isinstance(value, dict) else {value: ()}
            for value in (field["kind"], field.get("secondary"))
        )
        # An ordered categorical is read as its rank, from which its code follows.
        levels = secondary.get("rank") or kind.get("categories", ())
        missing_code = np.nan
        if "missing_level" in field:
            names = [name.strip() for name in levels]
            missing_code = names.index(kind["categories"][field["missing_level"]])
        return cls(
            field["name"], next(iter(kind)), tuple(levels), next(iter(secondary)), missing_code
        )

    @classmethod
    def create_extra_input(cls, field: dict[str, Any], used_names: set[str]) -> Field | None:
        """Return the input that only the second representation of `field` needs, if any."""
        match field.get("secondary"):
            case "presence":
                return cls(field["name"], "categories", ("present",))
            case "utc_offset":
                suffix, levels = "utc_offset", ()
            case {"tokens": levels}:
                suffix = "token"
            case {"exact_integers": levels}:
                suffix = "digits"
            case _:
                return None
        name = f"{field['name']}_{suffix}"
        while name in used_names:
            name += "_"
        return cls(name, "categories" if levels else "numbers", tuple(levels))

    @property
    def is_ignored(self) -> bool:
        return self.kind == "left_out"


@dataclass(frozen=True)
class Variable:
    """A quantity derived from one column, with the nodes of its lookup tables."""

    column: int
    part: str
    node_count: int
    # Empty if the nodes are levels.
    knots: tuple[float, ...]

    @property
    def table_length(self) -> int:
        """The nodes, the neutral node, and one more as the upper end of its interpolation."""
        return self.node_count + 2


class ModelFile:
    """The JSON document and the tensors, by the keys that `src/persist` writes."""

    def __init__(self, document: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> None:
        self.document, self._tensors = document, tensors

    @classmethod
    def from_bytes(cls, contents: bytes) -> ModelFile:
        return cls(
            json.loads(_core.read_model_document(contents)), safetensors.numpy.load(contents)
        )

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> NDArray[Any]:
        tensor = self._tensors[name]
        return tensor.astype(np.int64) if tensor.dtype.kind in "iu" else tensor

    @cached_property
    def fields(self) -> list[Field]:
        """The schema's fields, and then their extra inputs. Empty after a fit on a matrix."""
        fields = (self.document["schema"] or {"fields": []})["fields"]
        names = {field["name"] for field in fields}
        extra_inputs = (Field.create_extra_input(field, names) for field in fields)
        return [*map(Field.from_json, fields), *filter(None, extra_inputs)]

    @cached_property
    def routes(self) -> list[ModelFile]:
        """The nested models, each with its `gate`. They take the same rows as this one."""
        return [
            self._open_section("routes", i) for i in range(len(self.document.get("routes", [])))
        ]

    def _open_section(self, name: str, index: int) -> ModelFile:
        prefix = f"{name}.{index}."
        tensors = {
            key.removeprefix(prefix): tensor
            for key, tensor in self._tensors.items()
            if key.startswith(prefix)
        }
        return ModelFile(self.document[name][index], tensors)

    @property
    def column_count(self) -> int:
        """The number of columns in the rows that the components take."""
        return len(self.document["encoder"] or self["scaler.centre"])

    @property
    def kernel_dtype(self) -> type:
        """The dtype of the kernel values and the coefficients."""
        return np.float32 if self.document["single_precision"] else np.float64

    def read_variables(self, name: str) -> list[Variable]:
        variables, start = [], 0
        for column, part, node_count, has_knots in self.document.get(name, []):
            knots = self[f"{name}.knots"][start : start + node_count * has_knots]
            variables.append(Variable(column, part, node_count, tuple(knots)))
            start += len(knots)
        return variables

    def read_all_variables(self) -> list[Variable]:
        """Return the distinct variables of all components."""
        names = [name for name in self.document if name.endswith(".variables")]
        return list(dict.fromkeys(v for name in names for v in self.read_variables(name)))
