"""Lenses: what each level of the model would say next."""
