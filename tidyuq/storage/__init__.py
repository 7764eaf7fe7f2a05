"""Saving and loading. `docs/saving.md` defines the format, which every later version must read.

The format's words are its own: renaming a class or a field changes the code here, never the files.
"""
