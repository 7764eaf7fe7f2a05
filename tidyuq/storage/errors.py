"""What can be wrong with a file. `load` adds the file's name and the remedy."""


class Damaged(Exception):
    """A part of a file is not what the format says."""


class UnknownType(Damaged):
    """A part is of a type that is wrong there, or that a later release added."""


class Untrusted(Exception):
    """A file needs code that neither tidyuq nor the user has vouched for. `args` name it."""
