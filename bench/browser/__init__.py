"""A built site, measured in a real browser beside transformers.js and wllama."""
