"""What is done with a model: directions from pairs, probes, autoencoders, tracing and lenses."""
