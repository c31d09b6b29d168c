"""How far a word's slider can go, and how often a swap works. `calibrate.py` is the whole method."""
