"""Saving and loading. `docs/saving.md` defines the format, which every later version must read."""
