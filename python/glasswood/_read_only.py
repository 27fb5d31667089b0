"""Lists and dictionaries that refuse a write which would change nothing but themselves."""

from typing import Any, NoReturn, cast

import numpy as np


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "this attribute is read-only; write to term_scores_, or use the editing methods"
    )


class _List(list[Any]):
    __setitem__ = __delitem__ = append = extend = insert = pop = remove = _refuse
    clear = reverse = __iadd__ = __imul__ = _refuse
    sort: Any = _refuse

    def __reduce__(self) -> Any:
        return list, (list(self),)


class _Dict(dict[Any, Any]):
    __setitem__ = __delitem__ = pop = popitem = clear = _refuse
    update: Any = _refuse
    setdefault: Any = _refuse
    __ior__: Any = _refuse

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def read_only[Value](value: Value) -> Value:
    """The same nested lists, tuples, dictionaries and arrays. Copies of them are plain."""
    frozen: Any = value
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif type(value) is dict:
        frozen = _Dict(frozen)
    elif type(value) is list or type(value) is tuple:
        frozen = (_List if type(value) is list else tuple)(map(read_only, frozen))
    return cast(Value, frozen)
