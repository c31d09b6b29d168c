"""Sparse autoencoders that other tools trained."""

from steerscope.methods.autoencoders.sae import SparseAutoencoder

__all__ = ["SparseAutoencoder"]
