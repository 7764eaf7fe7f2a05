"""Telling a library's classes by name, which needs no import of it."""


def base_names(kind: type) -> set[str]:
    """The names of a class and of all that it derives from."""
    return {base.__name__ for base in kind.__mro__}
