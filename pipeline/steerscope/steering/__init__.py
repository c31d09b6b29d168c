"""Holds an import path that the manual has published. The code is in `core/`."""
