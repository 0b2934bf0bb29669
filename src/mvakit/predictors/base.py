"""The base class of predictors. Their fields are checked and frozen before any kernel runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error

KINDS: dict[str, type["Predictor"]] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
class Predictor(ABC):
    """A function from an array of shape (n_events, n_inputs) to one of (n_events, n_outputs).

    A subclass is a frozen dataclass, declared as `class Linear(Predictor, kind="linear")`. Its
    kind and field names are part of the model file format, but the name of the class is not.
    A field is an array typed as in `mvakit.arrays`, a number, a string, a literal, another
    predictor, or a tuple of one of these.

    An event's result depends on that event alone, to the bit: not on the other events, the size
    of the batch or the number of threads. Inputs are float32 or float64, and are never changed.
    Transformations of features return float32, and everything else float64.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None) -> None:
        """None is for a base class, which no file can hold."""
        dataclass(frozen=True, eq=False, repr=False)(cls)
        if kind:
            cls.kind, KINDS[kind] = kind, cls

    def __post_init__(self) -> None:
        for name, hint in field_types(type(self)).items():
            object.__setattr__(self, name, self._convert_field(name, getattr(self, name), hint))
        self.check()

    @property
    @abstractmethod
    def n_inputs(self) -> int: ...

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @abstractmethod
    def check(self) -> None:
        """Call `need` for each condition without which `score` would be unsafe or meaningless."""

    @abstractmethod
    def score(self, x: Array) -> Array: ...

    def need(self, condition: object, what: str) -> None:
        """Raise an error that says `what` the predictor needs, unless `condition` is true."""
        if not condition:
            raise Error(f"The model's {self.kind} part is not valid: it needs {what}.")

    def stored(self) -> dict[str, object]:
        """The fields by name, as a model file stores them."""
        return {name: getattr(self, name) for name in field_types(type(self))}

    def parts(self) -> Iterator["Predictor"]:
        """This predictor and all those inside it."""
        yield self
        for value in self.stored().values():
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Predictor):
                    yield from item.parts()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.stored().values())  # cached layouts are not copied

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.n_inputs} to {self.n_outputs}>"

    def _convert_field(self, name: str, value: Any, hint: Any) -> Any:
        """The value of a field, checked against its annotation `hint` and converted to it."""
        origin = get_origin(hint)
        if origin is tuple:
            self.need(isinstance(value, tuple | list), f"a list as {name}")
            return tuple(self._convert_field(name, item, get_args(hint)[0]) for item in value)
        if origin is Literal:
            choices = get_args(hint)
            self.need(isinstance(value, str) and value in choices, f"one of {choices} as {name}")
            return value
        if origin is not None:
            return self._frozen_array(name, value, get_args(get_args(hint)[-1])[0])
        accepted_types = {int: Integral, float: Real, bool: bool | np.bool_}
        self.need(isinstance(value, accepted_types.get(hint, hint)), f"a {hint.__name__} as {name}")
        return hint(value) if hint in accepted_types else value

    def _frozen_array(self, name: str, value: Any, dtype: type) -> Array:
        given = np.asarray(value)
        accepted_kinds = "biuf" if np.dtype(dtype).kind == "f" or given.size == 0 else "biu"
        self.need(
            given.dtype.kind in accepted_kinds and given.ndim, f"{dtype.__name__} values as {name}"
        )
        array: Array = np.array(given, dtype, order="C")
        array.flags.writeable = False
        return array


@cache
def field_types(cls: Any) -> dict[str, type]:
    """The annotation of each field of a dataclass, such as a predictor."""
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls)}


def for_kernel(x: Array) -> Array:
    """In C order, as float32 or float64, and read-only, so that a kernel compiles twice at most."""
    x = np.ascontiguousarray(x, np.float32 if x.dtype == np.float32 else np.float64).view()
    x.flags.writeable = False
    return x
