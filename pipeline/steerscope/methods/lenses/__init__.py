"""Lenses: what each level of the model would say next.

A lens is a `Translator` (an affine map for each level), followed by the model's own final norm and head. To
add one, write its fitter and give it a line in `by_name.py`.
"""
