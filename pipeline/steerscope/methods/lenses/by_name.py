"""The lenses that can be asked for by name."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.jacobian_fitting import jacobian_lens_for
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.translator import Translator
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.methods.lenses.tuned_fitting import tuned_lens_for
from steerscope.model.arguments import check_type
from steerscope.model.model import LanguageModel

_KEPT: WeakKeyDictionary[LanguageModel, tuple[str, JacobianLens]] = WeakKeyDictionary()


def choose_jacobian(model: LanguageModel, jacobian: JacobianLens | None = None) -> JacobianLens:
    """The given lens, or else the model's own. That stays in memory, since finding it hashes every weight."""
    if jacobian is not None:
        check_type("jacobian", jacobian, JacobianLens, "a JacobianLens, such as ss.jacobian_lens_for(model)")
        return jacobian
    fingerprint = model.identity.fingerprint
    if model not in _KEPT or _KEPT[model][0] != fingerprint:
        _KEPT[model] = fingerprint, jacobian_lens_for(model)
    return _KEPT[model][1]


LENSES: dict[str, Callable[[LanguageModel], Translator]] = {
    "logit": lambda _: LogitLens(),
    "tuned": tuned_lens_for,
    "jacobian": choose_jacobian,
}


def choose_lens(
    model: LanguageModel,
    lens: str | Translator | None,
    tuned: TunedLens | None = None,
    jacobian: JacobianLens | None = None,
) -> Translator:
    """From the arguments of `Model.lens` that have these names. A lens's name may start a fit."""
    given = {"lens": lens, "tuned": tuned, "jacobian": jacobian}
    if len(names := [name for name, value in given.items() if value]) > 1:
        raise SteerscopeError(f"{' and '.join(names)} each choose the lens. Give only one.")
    if tuned:
        check_type("tuned", tuned, TunedLens, "a TunedLens, such as ss.tuned_lens_for(model)")
    chosen = choose_jacobian(model, jacobian) if jacobian else tuned or lens or "logit"
    if isinstance(chosen, str) and chosen in LENSES:
        return LENSES[chosen](model)
    if not isinstance(chosen, Translator):
        raise SteerscopeError(f"There is no lens {chosen!r:.80}. The lenses are {', '.join(LENSES)}.")
    chosen.check(model.identity)
    return chosen
