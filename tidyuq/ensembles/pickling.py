"""Pickling of things that hold a user's own functions and classes."""


class HoldsUserCode:
    """Pickles even with a lambda or a local class inside, which plain pickle refuses."""

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        vars(self).update(cloudpickle.loads(state))
