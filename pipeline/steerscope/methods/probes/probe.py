"""A linear probe: it scores activations, and its weights are a direction to steer along."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, FiniteFloat, PositiveFloat, ValidationError, model_validator

from steerscope.core.capture import Capture, CaptureSpec
from steerscope.core.direction import Direction
from steerscope.core.edits import Gate
from steerscope.core.files import Stored, first_problem, pack, unpack
from steerscope.core.identity import ModelIdentity
from steerscope.core.intervention import Intervention
from steerscope.core.readers import Reader
from steerscope.core.vectors import Vector
from steerscope.errors import SteerscopeError
from steerscope.methods.probes.report import ProbeReport


class _Header(BaseModel):
    model: ModelIdentity
    spec: CaptureSpec
    bias: FiniteFloat
    norm: PositiveFloat
    report: ProbeReport | None = None


class Probe(_Header, Stored):
    """P(positive) = sigmoid(h · weights + bias), for raw activations `h`. Make one with `fit`.

    Attributes:
        weights: [hidden]
        bias: Added to the logit.
        spec: How its training activations were captured, and at which layer.
        model: The checkpoint that it was fitted to.
        norm: The typical length of those activations.
        report: Its held-out accuracy and AUC, beside their controls.

    Example:
        >>> probe = ss.Probe.fit(model.capture(prompts, layers=[8, 16]), labels)
        >>> model.read(prompt, {"risk": probe})
        >>> model.generate(prompt, caution.steer(0.3, when=probe.above(0.5)))
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    weights: Vector

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len(self.spec.layers) != 1:
            raise ValueError("a probe reads exactly one layer")
        self.check(self.model)
        return self

    @classmethod
    def fit(
        cls,
        capture: Capture,
        labels: Sequence[bool] | ArrayLike,
        split_by: Sequence[Hashable] | None = None,
        seed: int = 0,
    ) -> Self:
        """Logistic regression on one true or false label for each captured text.

        Layer and regularisation are chosen on development data, and `report` gives the result on the rest.

        Args:
            capture: From `Model.capture`, with any number of layers.
            labels: One for each text.
            split_by: A group for each text. Texts with the same group, prompt or activations stay on one side
                of every split.
            seed: Decides the splits.
        """
        if not isinstance(capture, Capture):
            raise SteerscopeError(
                f"A probe is fitted to a Capture, which records the model and the layers, not to "
                f"{type(capture).__name__}. Pass the whole result of model.capture(prompts)."
            )
        from steerscope.methods.probes.fitting import fit_probe  # scikit-learn is slow to import

        weights, bias, report = fit_probe(capture, labels, split_by, seed)
        return cls(
            model=capture.model,
            spec=capture.spec.model_copy(update={"layers": (report.layer,)}),
            weights=weights,
            bias=bias,
            norm=capture.norms[report.layer],
            report=report,
        )

    @property
    def layer(self) -> int:
        """The layer that it reads."""
        return self.spec.layers[0]

    @property
    def reader(self) -> Reader:
        """Reads the probability of the positive label."""
        return Reader(self.spec.sites[0], self.weights, self.bias, "sigmoid", self.model)

    def above(self, probability: float) -> Gate:
        """For `when=`: the tokens at which the probe reads more than this `probability`."""
        return self.reader.above(probability)

    def below(self, probability: float) -> Gate:
        """For `when=`: the tokens at which the probe reads less than this `probability`."""
        return self.reader.below(probability)

    @property
    def direction(self) -> Direction:
        """Norm-matched, and pointing towards the positive label. Only a probe of the residual has one."""
        if self.spec.point != "residual":
            raise SteerscopeError(
                f"A direction acts on the residual, and this probe reads {self.spec.sites[0]}. "
                "Use its own steer, project_out or reader."
            )
        return self._direction()

    def _direction(self) -> Direction:
        provenance: dict[str, Any] = {"method": "probe", "position": self.spec.position}
        if self.report:
            provenance["held_out_auc"] = self.report.held_out.auc
        vectors, norms = {self.layer: self.weights}, {self.layer: self.norm}
        return Direction(vectors, norms, self.model, provenance).norm_matched()

    def check(self, identity: ModelIdentity) -> None:
        """Refuses an `identity` other than that of the checkpoint that the probe was fitted to."""
        identity.check_fits("probe", self.model, {self.layer: self.weights.size})

    def score(self, activations: Capture | ArrayLike) -> NDArray[np.float64]:
        """The probability of the positive label, for each row of `activations`."""
        return np.exp(-np.logaddexp(0, -self.logit(activations)))

    def logit(self, activations: Capture | ArrayLike) -> NDArray[np.float64]:
        """The log-odds for each row of `activations`, which still change where the probability saturates."""
        if isinstance(activations, Capture):
            self.check(activations.model)
            if (point := activations.spec.point) != self.spec.point:
                raise SteerscopeError(
                    f"The probe reads the {self.spec.point}, but this capture is of the {point}."
                )
            activations = activations.after_steering(self.layer)
        rows = np.asarray(activations, dtype=np.float64)
        if rows.shape[-1:] != self.weights.shape:
            raise SteerscopeError(f"The probe reads rows of width {self.weights.size}, not {rows.shape}.")
        return rows @ self.weights + self.bias

    def steer(self, *arguments: Any, **options: Any) -> Intervention:
        """Steers along `direction`, at the probe's point. The arguments are those of `Direction.steer`."""
        return self._direction().steer(*arguments, **{"point": self.spec.point, **options})

    def project_out(self, *arguments: Any, **options: Any) -> Intervention:
        """Ablates `direction`, at the probe's point. The arguments are those of `Direction.project_out`."""
        return self._direction().project_out(*arguments, **{"point": self.spec.point, **options})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Probe) and self.model_dump_json() == other.model_dump_json()

    def __repr__(self) -> str:
        return f"Probe(layer {self.layer} of {self.model})" + (f"\n{self.report}" if self.report else "")

    __str__ = __repr__

    def to_bytes(self) -> bytes:
        header = _Header(**{name: getattr(self, name) for name in _Header.model_fields})
        return pack("probe", header, {"weights": self.weights})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, tensors = unpack("probe", _Header, data)
        try:
            return cls(**dict(header), weights=tensors["weights"])
        except ValidationError as error:
            raise SteerscopeError(f"This probe is damaged: {first_problem(error)}.") from None
