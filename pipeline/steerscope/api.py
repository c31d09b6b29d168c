"""`Model` and `load`: the way in from Python. Each method hands its work to a module of `methods/`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from steerscope.core import Capture, CaptureSpec, Direction, Intervention, Point, Word, as_readers
from steerscope.core.capture import Position, Source, Stage
from steerscope.core.files import PathLike
from steerscope.core.vectors import Floats
from steerscope.errors import SteerscopeError
from steerscope.methods import capturing, means, readings, scoring, tracing, transferring
from steerscope.methods.autoencoders import SparseAutoencoder, features
from steerscope.methods.directions import fit_direction, list_pairs
from steerscope.methods.lenses import readout, words
from steerscope.methods.lenses.by_name import choose_jacobian, choose_lens
from steerscope.methods.lenses.jacobian import JacobianLens
from steerscope.methods.lenses.lens import Lens
from steerscope.methods.lenses.translator import Translator
from steerscope.methods.lenses.tuned import TunedLens
from steerscope.methods.pairs import Pair
from steerscope.methods.steps import finish
from steerscope.methods.tokens import Token
from steerscope.model.arguments import check_type, check_whole, list_prompts, one_for_each
from steerscope.model.checkpoint import Checkpoint
from steerscope.model.loading import load_parts
from steerscope.model.model import Interventions, LanguageModel, check_backend
from steerscope.model.text import Prompt


class Model(LanguageModel):
    """A chat model to steer and to look inside. Made by `load`.

    Attributes:
        network: The transformers model. Nothing here changes it.
        tokenizer: Its tokenizer.
        blocks: Its layers.
        context_length: The most tokens of prompt and reply together.
        token_count: The size of the vocabulary, without padding.
    """

    def lens(
        self,
        prompt: Prompt,
        intervention: Intervention | None = None,
        *,
        raw: bool = False,
        position: readout.Positions = -1,
        track: Token | Iterable[Token] | None = None,
        top: int = 10,
        tuned: TunedLens | None = None,
        jacobian: JacobianLens | None = None,
        lens: str | Translator | None = None,
        **template: Any,
    ) -> Lens:
        """What every layer would say next, if the model stopped there.

        Args:
            prompt: Text or messages.
            intervention: Edits that are in force while the prompt is read.
            raw: Continue the text as it is, without the chat template.
            position: The token after which to read (negative counts from the end), a list of them, or "all".
            track: Tokens, as text or ids, whose score and rank are wanted at every layer.
            top: How many of each layer's top tokens to keep.
            tuned: A tuned lens, from `ss.tuned_lens_for`. The default is the logit lens.
            jacobian: A Jacobian lens, from `ss.jacobian_lens_for`. It gives scores, not probabilities.
            lens: In place of those two, a lens's name: "logit", "tuned" or "jacobian".
            **template: `thinking` and `template_options`, as for `encode`.

        Example:
            >>> lens = model.lens("The capital of France is", raw=True, position="all", track=[" Paris"])
            >>> lens.at(-1).tracked_ranks[:, 0]
            >>> lens.plot().savefig("lens.png")
            >>> model.lens("Why is the sky blue?", lens="jacobian").scores
        """
        ids, translator = self._encode(prompt, raw, template), choose_lens(self, lens, tuned, jacobian)
        return finish(readout.lens_in_steps(self, ids, translator, intervention, position, track, top))

    def trace(
        self,
        clean: Prompt,
        corrupt: Prompt,
        answer: Token,
        rival: Token | None = None,
        *,
        point: Point = "residual",
        layers: int | Iterable[int] | None = None,
        raw: bool = False,
        **template: Any,
    ) -> tracing.Trace:
        """Activation patching: where one activation from `clean` brings its answer back to `corrupt`.

        Args:
            clean: The prompt on which the model gives the answer.
            corrupt: A prompt with as many tokens, on which it does not.
            answer: One token, as text or an id. A word in a sentence starts with a space.
            rival: The token whose logit is subtracted. Without one, a score is the answer's log-probability.
            point: What to patch: "residual", "attention" or "mlp".
            layers: Which layers to patch. By default, all.
            raw: Continue the texts as they are, without the chat template.
            **template: `thinking` and `template_options`, as for `encode`.

        Example:
            >>> clean, corrupt = "The capital of France is", "The capital of Italy is"
            >>> trace = model.trace(clean, corrupt, answer=" Paris", rival=" Rome", raw=True)
            >>> trace.effects  # [layers, positions]
        """
        clean_ids, corrupt_ids = (self._encode(prompt, raw, template) for prompt in (clean, corrupt))
        return finish(tracing.trace_in_steps(self, clean_ids, corrupt_ids, answer, rival, point, layers))

    def read(
        self,
        prompt: Prompt,
        readers: Mapping[str, Any],
        intervention: Intervention | None = None,
        *,
        raw: bool = False,
        prepend_bos: bool | None = None,
        **template: Any,
    ) -> readings.Readings:
        """What probes, directions and autoencoder features read at every token of a prompt.

        To read while generating, give the same mapping to a `Row` as its `readers`.

        Args:
            prompt: Text or messages.
            readers: By name. A `Probe` reads its probability, a `Direction` the component along it at length
                one, and `SparseAutoencoder.feature(n)` its activation. A `Reader` is any other linear map.
            intervention: Edits that are in force. A site is read after the edits there.
            raw: Read the text as it is, without the chat template.
            prepend_bos: Whether text without a chat template starts with a BOS token, as for `capture`.
            **template: `thinking` and `template_options`, as for `encode`.

        Example:
            >>> readings = model.read("What a lovely day!", {"cheer": cheer, "risk": probe})
            >>> readings["risk"]  # one probability for each token
        """
        named = as_readers(readers)
        ids = features.with_bos(self, self._encode(prompt, raw, template), prepend_bos, raw)
        features.check_bos(self, ids, named, raw)
        return readings.read(self, ids, named, intervention)

    def capture(
        self,
        prompts: Prompt | Iterable[Prompt],
        layers: int | Iterable[int] | None = None,
        position: Position | int = "last_prompt_token",
        *,
        source: Source | None = None,
        stage: Stage = "before_steering",
        point: Point = "residual",
        intervention: Interventions = None,
        replies: str | Sequence[str] | None = None,
        raw: bool = False,
        prepend_bos: bool | None = None,
        **settings: Any,
    ) -> Capture:
        """Activations of prompts, of transcripts or of new replies, with a record of how they were taken.

        Args:
            prompts: One prompt or several.
            layers: Which layers. By default, all.
            position: "last_prompt_token", "prompt_mean", "last_reply_token", "reply_mean", "all", or indices.
            source: "generation" writes replies. The default is "prompt", or "replay" if there are `replies`.
            stage: "before_steering" or "after_steering": a layer before or after the edits at that layer.
            point: "residual", "attention" or "mlp"; or "embedding", which goes with layer 0.
            intervention: One for all prompts, or one for each.
            replies: A given reply to each prompt, read by teacher forcing.
            raw: Read the texts as they are, without the chat template.
            prepend_bos: Whether text without a chat template starts with a BOS token. By default, the
                tokenizer decides.
            **settings: As for `generate`.

        Example:
            >>> capture = model.capture(prompts, layers=[12, 16])
            >>> capture[16]  # [prompts, hidden]
        """
        listed, _ = list_prompts(prompts)
        if layers is None:
            layers = 0 if point == "embedding" else range(len(self.blocks))
        spec = CaptureSpec.of(
            layers=tuple(layers) if isinstance(layers, Iterable) else (layers,),
            position=position,
            source=source or ("prompt" if replies is None else "replay"),
            stage=stage,
            point=point,
        )
        check_type("replies", replies if replies is not None else "", Iterable, "text, or a list of texts")
        texts = None if replies is None else [replies] if isinstance(replies, str) else list(replies)
        for text in texts or ():
            check_type("A reply", text, str, "text")
        interventions, encode = one_for_each(intervention, len(listed)), self._encoder(raw, settings)
        ids = [features.with_bos(self, encode(prompt), prepend_bos, raw) for prompt in listed]
        return capturing.capture(self, listed, ids, spec, interventions, texts, raw, settings)

    def top_features(
        self, prompt: Prompt, dictionary: SparseAutoencoder | PathLike, count: int = 5, *, raw: bool = False
    ) -> list[tuple[str, list[tuple[int, float]]]]:
        """Each token of the prompt, with its strongest features and their activations.

        Args:
            prompt: Text or messages.
            dictionary: A sparse autoencoder, or its folder.
            count: The most features to list for a token.
            raw: Read the text as it is, without the chat template.
        """
        sae = dictionary if isinstance(dictionary, SparseAutoencoder) else SparseAutoencoder.load(dictionary)
        return features.top_features(self, self.encode(prompt, raw), sae, count, raw)

    def score(
        self,
        prompts: Sequence[Sequence[int]],
        replies: Sequence[Sequence[int]],
        intervention: Interventions = None,
    ) -> list[Floats]:
        """The log-probability of each token of each reply, by teacher forcing.

        Args:
            prompts: A list of token ids for each prompt, as from `encode`.
            replies: A list of token ids for each reply.
            intervention: One for all prompts, or one for each.
        """
        return scoring.score(self, prompts, replies, intervention)

    def readout(
        self,
        residuals: Floats,
        lens: str | Translator | None = None,
        top: int = 10,
        *,
        track: Token | Iterable[Token] | None = None,
    ) -> readout.Guesses:
        """The lens on residuals that you have already, such as `Step.residuals`.

        Args:
            residuals: [..., L + 1, hidden]
            lens: A tuned or Jacobian lens, or a lens's name. The default is the logit lens.
            top: How many of each level's top tokens to keep.
            track: Tokens, as text or ids, whose scores and ranks are wanted at every level.

        Returns:
            `ids`, `probs`, `scores`, `tracked_probs`, `tracked_scores` and `tracked_ranks`, as in `Lens`.
        """
        tracked, translator = readout.tracked_ids(self, track), choose_lens(self, lens)
        return finish(readout.guesses_in_steps(self, np.asarray(residuals), translator, top, tracked))

    # Directions

    def direction(
        self,
        pairs: Sequence[Pair] | PathLike,
        layer: int | None = None,
        pooling: means.Pooling = "mean",
        *,
        method: means.Method = "means",
    ) -> Direction:
        """Fits a direction to pairs of contrasting replies. Strength 1 adds a typical residual's length.

        Args:
            pairs: A list of `Pair`, a file of them, or a built-in's name such as "sentiment".
            layer: Where to steer. The default is a little past the middle.
            pooling: "mean" averages a reply's tokens. "last" reads the last one before any shared ending.
            method: "means" is the difference of the two sides' mean residuals. "trained" goes on from there,
                and trains a vector for each side that shows the behaviour and still answers.

        Example:
            >>> cheer = model.direction("sentiment", layer=16)
            >>> model.generate("Describe a Monday.", cheer.steer(0.3))
        """
        if layer is not None:
            check_whole("layer", layer)
        return fit_direction(self, pairs, layer, pooling, method)

    def word(self, text: str, jacobian: JacobianLens | None = None) -> Word:
        """The direction of any word, from the Jacobian lens and with no examples.

        Args:
            text: A word or a short phrase, of any number of tokens. Letter case counts.
            jacobian: The lens to use. The default is `ss.jacobian_lens_for(model)`, which may start a fit.

        Example:
            >>> model.generate("Describe a Monday.", model.word("ocean").steer(0.4))
            >>> swap = model.word("France").swap(model.word("Japan"))
            >>> model.generate("What is the capital of France?", swap)
        """
        words.word_tokens(self, text)  # so that a mistake shows before any fit
        return words.word_direction(self, text, choose_jacobian(self, jacobian))

    def directions(self, pairs: Sequence[Pair] | PathLike, pooling: means.Pooling = "mean") -> Direction:
        """The difference of means at every layer, from one pass. `.at(k)` picks a layer.

        `pairs` and `pooling` are as for `direction`.
        """
        means.check_pooling(pooling)
        return self.pair_activations(pairs).direction(pooling)

    def pair_activations(
        self, pairs: Sequence[Pair] | PathLike, layers: Sequence[int] | None = None
    ) -> means.PairActivations:
        """The pooled residuals of `pairs` at `layers` (by default all), to fit any subset of them."""
        return means.read_activations(
            self, list_pairs(pairs), range(len(self.blocks)) if layers is None else layers
        )

    def transfer(self, direction: Direction) -> Direction:
        """Another checkpoint's `direction` for this one, with the residual's length measured again."""
        return transferring.transfer(self, direction)

    def _encode(self, prompt: Prompt, raw: bool, template: dict[str, Any]) -> list[int]:
        rest = dict(template)
        encode = self._encoder(raw, rest)
        if rest:
            raise SteerscopeError(f"There is no option {min(rest)}.")
        return encode(prompt)


def load(
    source: str | Path | Checkpoint | torch.nn.Module,
    tokenizer: Any = None,
    *,
    revision: str | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    backend: str = "packed",
) -> Model:
    """Loads any decoder that transformers does. Remote code is never run.

    Args:
        source: A hub name, a folder, a PEFT adapter, or a transformers model that you have loaded.
        tokenizer: For a model that you have loaded, if its own cannot be found.
        revision: A branch, tag or commit on the hub.
        device: By default CUDA or MPS, if there is one.
        dtype: By default float32.
        backend: "packed" runs many texts in one pass. "plain" runs one at a time, through hooks.

    Example:
        >>> model = ss.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    """
    check_backend(backend)
    return Model(*load_parts(source, tokenizer, revision, device, dtype), backend)
