"""Which errors are the fault of the command's input (status 2), and which are not (status 1)."""

from graft._native import Error


def failure(cause: str, remedy: str | None = None) -> Error:
    problem = Error(cause if remedy is None else f"{cause}\n  try: {remedy}")
    problem._is_failure = True
    return problem


def status_of(problem: Error) -> int:
    return 1 if problem._is_failure else 2
