"""Apart from `hopline/__init__.py`, so that the modules which that imports can read it."""

__version__ = "0.3.0"
