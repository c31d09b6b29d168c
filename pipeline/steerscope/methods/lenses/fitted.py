"""What callers need to know of the fitted lenses without importing torch."""

from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.tuned import TunedLens

FittedLens = JacobianLens | TunedLens

COUNTERWEIGHT_DATA = ("methods/lenses/requests.txt", "methods/pairs/builtins/refusal.jsonl")
"""A fit reads these files, so they belong in the key of a stored one."""
