"""The lenses that can be asked for by name."""

from collections.abc import Callable

from steerscope.errors import SteerscopeError
from steerscope.methods.lenses.logit import LogitLens
from steerscope.methods.lenses.translator import Translator
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.methods.lenses.tuned_fitting import tuned_lens_for
from steerscope.model.arguments import check_type
from steerscope.model.model import LanguageModel

LENSES: dict[str, Callable[[LanguageModel], Translator]] = {
    "logit": lambda _: LogitLens(),
    "tuned": tuned_lens_for,
}


def choose_lens(model: LanguageModel, lens: str | Translator | None, tuned: TunedLens | None) -> Translator:
    """From the `lens` and `tuned` arguments of `Model.lens`. A name may start a fit."""
    if tuned:
        check_type("tuned", tuned, TunedLens, "a TunedLens, such as ss.tuned_lens_for(model)")
        if lens is not None:
            raise SteerscopeError("lens and tuned each choose the lens. Give only one.")
    chosen = tuned or lens or "logit"
    if isinstance(chosen, str) and chosen in LENSES:
        return LENSES[chosen](model)
    if not isinstance(chosen, Translator):
        raise SteerscopeError(f"There is no lens {chosen!r:.80}. The lenses are {', '.join(LENSES)}.")
    chosen.check(model.identity)
    return chosen
