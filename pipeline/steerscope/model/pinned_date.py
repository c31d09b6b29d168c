"""Stops a chat template's clock, so that a prompt has the same ids on every day and device.

A macro in front of the template hides the real `strftime_now`, from transformers and the browser alike.
"""

# 15 October 2025, 12:30:45 UTC. No field needs padding, so `%-d` is `%d`.
_FIELDS = (
    {"Y": "2025", "y": "25", "m": "10", "B": "October", "b": "Oct", "d": "15", "e": "15", "j": "288"}
    | {"A": "Wednesday", "a": "Wed", "H": "12", "I": "12", "M": "30", "S": "45", "p": "PM"}
    | {"Z": "UTC", "z": "+0000", "F": "2025-10-15", "D": "10/15/25", "T": "12:30:45", "R": "12:30"}
    | {"x": "10/15/25", "X": "12:30:45", "c": "Wed Oct 15 12:30:45 2025"}
)
_REPLACEMENTS = "".join(f".replace('%{code}', '{text}')" for code, text in _FIELDS.items())
_MACRO = (
    "{% macro strftime_now(format) %}{% for part in format.split('%%') %}"
    "{{ '' if loop.first else '%' }}{{ part.replace('%-', '%')" + _REPLACEMENTS + " }}"
    # Jinja takes away the line break after a block: this one, and not the template's own.
    "{% endfor %}{% endmacro %}\n"
)


def with_pinned_date(template: str) -> str:
    return _MACRO + template if "strftime_now" in template else template
