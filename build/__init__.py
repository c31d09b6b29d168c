"""The checkout's tasks: `python -m build site | test | bench`. This package is never installed."""
