"""Linear probes on the residual stream."""

from steerscope.methods.probes.probe import Probe

__all__ = ["Probe"]
