"""Reading a forge's reply into a record. One that lacks a field with no default is an error."""

from typing import Any, TypeVar

import msgspec

from lorenz.remote.errors import ServiceError

T = TypeVar("T")


class Parser:
    def __init__(self, service: str) -> None:
        self._service = service

    def __call__(self, data: Any, kind: type[T]) -> T:
        try:
            return msgspec.convert(data, kind)
        except msgspec.ValidationError as error:
            cause = f"{self._service.lower()} api sent a reply that Lorenz can't read: {error}"
            fix = f"Check forge.endpoint, and whether a proxy answers in {self._service}'s place."
            raise ServiceError(f"{cause}. {fix}") from None
