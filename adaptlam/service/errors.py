"""Refusals that have an HTTP status of their own. Any other `InputError` is a 422."""

from adaptlam.errors import InputError


class RefusalError(InputError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
