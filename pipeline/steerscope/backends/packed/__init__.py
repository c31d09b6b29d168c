"""The fast back end: the tokens of many rows share one forward pass and one prefix cache."""
