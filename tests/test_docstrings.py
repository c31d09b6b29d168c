import inspect
import re
from dataclasses import fields, is_dataclass
from functools import cached_property

import pytest

import steerscope as ss

WITH_EXAMPLES = [
    *("load", "tuned_lens_for", "read_pairs", "read_direction", "Direction", "Intervention", "Probe", "Row"),
    *(f"Model.{name}" for name in ("generate", "stream", "lens", "trace", "read", "capture", "direction")),
    *("jacobian_lens_for", "Model.word", "Word"),
    *("Direction.steer", "Direction.clamp", "Direction.swap", "Capture.patch", "SparseAutoencoder"),
]


def public_names():
    """Each export, and each method and property that Steerscope gives an exported class."""
    for name in ss.__all__:
        yield name, (value := getattr(ss, name))
        for owner in value.__mro__ if inspect.isclass(value) else ():
            for member, defined in vars(owner).items():
                ours = owner.__module__.startswith("steerscope") and not member.startswith(("_", "model_"))
                if ours and (inspect.isroutine(defined) or isinstance(defined, property | cached_property)):
                    yield f"{name}.{member}", getattr(value, member)


def arguments(value):
    if inspect.isroutine(value) and not isinstance(value, cached_property):
        return set(inspect.signature(value).parameters) - {"self"}
    if is_dataclass(value):
        return {field.name for field in fields(value)}
    return set(getattr(value, "model_fields", getattr(value, "_fields", ()))) - {"version"}


def docstring(value):
    if inspect.isclass(value):  # neither inherited, nor the signature that a dataclass makes up
        return "" if (text := vars(value).get("__doc__") or "").startswith(f"{value.__name__}(") else text
    return inspect.getdoc(value) or ""


PUBLIC = dict(public_names())


def test_every_public_name_has_a_docstring_that_names_its_arguments():
    faults = {}
    for name, value in PUBLIC.items():
        text = docstring(value)
        missing = sorted(arguments(value) - set(re.findall(r"\w+", text)))
        if not text or (missing and not re.search(r"arguments are those of|as for `", text)):
            faults[name] = missing or "no docstring"
    assert not faults


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_a_main_name_has_an_example_in_valid_python(name):
    lines = re.findall(r"(?:>>>|\.\.\.) (.*)", docstring(PUBLIC[name]).partition("Example:")[2])
    assert lines
    compile("\n".join(lines), name, "exec")
