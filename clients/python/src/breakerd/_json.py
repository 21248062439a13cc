"""Reads the service's JSON. A field that is left out is empty, and one that makes no sense raises ValueError."""

from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def field(data: object, key: str, sort: type[T]) -> T:
    if not isinstance(data, dict):
        raise ValueError("the service sent something that is not an object")
    value = data.get(key)
    if value is None:
        return sort()
    if type(value) is not sort:
        raise ValueError(f"the service sent a {key} that cannot be read")
    return value


def whole(data: object, key: str) -> int:
    if not 0 <= (value := field(data, key, int)) < 2**63:
        raise ValueError(f"the service sent a {key} that is out of range")
    return value


def seconds(data: object, key: str) -> float:
    """Reads a field that is in milliseconds."""
    return whole(data, key) / 1000


def nonzero(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}
