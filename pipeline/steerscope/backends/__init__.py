"""What runs a network. `protocol.py` says what a back end does, and `plain.py` what an edit means."""
