"""An additive model fitted to a response on one scale, with wild rows held back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Indices, Mask, spans_of
from leastwise.caching import cached_property
from leastwise.estimators.learning import constants, scales
from leastwise.estimators.learning.additive import Additive, Block, left_out
from leastwise.estimators.learning.scales import Scale
from leastwise.estimators.learning.variables import Variable
from leastwise.estimators.smooth.priors import Shape
from leastwise.formula.functions import words_of
from leastwise.solvers import evidence
from leastwise.solvers.evidence import Posterior, Products


@dataclass(frozen=True)
class AdditiveFit:
    """Wild rows keep their weight but not their response, so the cross-products never change."""

    model: Additive
    scale: Scale
    response: Floats
    """The scale's values, with wild ones drawn in to what the other rows predict."""
    posterior: Posterior
    held_out: Floats
    """Each row's prediction from the others, when the response was last cleaned."""
    deviations: Floats
    """Each row's distance from that, in units of a usual one."""
    reweighted: bool = False
    """Whether the model's weights hold `count_weights`, as well as the user's."""
    trusted: Mask | bool = False
    """The rows that looked wild until other rows were found to predict them."""

    @classmethod
    def of(cls, model: Additive, scale: Scale, like: "AdditiveFit | None" = None) -> "AdditiveFit":
        """Start from the strengths of another fit, if there is one, and clean before any tuning."""
        zeros = np.zeros(len(scale.values))
        found = _solved(model, model.products(scale.values), like)
        return cls(model, scale, scale.values, found, zeros, zeros).cleaned()

    @cached_property
    def strengths(self) -> dict[Block, Floats]:
        spans = spans_of([len(prior.parts) for prior in self.model.priors])
        return {
            b: self.posterior.strengths[s] for b, s in zip(self.model.blocks, spans, strict=True)
        }

    @cached_property
    def sizes(self) -> dict[Variable, float]:
        """The sum of squares of each variable's own term."""
        mean, gram = self.posterior.mean, self.model.gram
        return {
            block.variables[0]: float(
                mean[span] ** 2 @ gram[span, 0]
                if block.eliminated
                else mean[span] @ gram[span, span] @ mean[span]
            )
            for block, span in zip(self.model.blocks, self.model.spans, strict=True)
            if len(block.variables) == 1
        }

    def one_way_each(self, variables: Iterable[Variable]) -> list[Variable]:
        """Rank some variables. Of a number and the same as a factor, keep the larger."""
        found: dict[object, Variable] = {}
        for variable in sorted(variables, key=lambda one: -self.sizes.get(one, 0.0)):
            found.setdefault((variable.source, words_of(variable.node)), variable)
        return list(found.values())

    def tuned(
        self, steps: int, stop: Callable[[], bool], model: Additive | None = None
    ) -> "AdditiveFit":
        """Move the strengths towards the likeliest: of this model, or of one with other terms."""
        model = model or self.model
        products = model.products(self.response)
        found = evidence.maximise(
            products,
            model.variances,
            _solved(model, products, self),
            steps,
            constants.DF_TOLERANCE,
            _negligible(model),
            stop,
        )
        return replace(self, model=model, posterior=found)

    def cleaned(self, fading: bool = False) -> "AdditiveFit":
        """Draw wild responses in towards their held-out predictions, until little moves.

        It starts again from the true response: new terms may explain rows that looked wild.
        Until they are `fading`, wild rows are only cut back, so they can still call for a term.
        """
        model, values = self.model, self.scale.values
        leverages = model.leverages(self.posterior)
        response, step, moved = values, 1.0, np.inf
        units = np.sqrt(model.weights) * (1 - leverages) ** constants.LEVERAGE_POWER
        for _ in range(constants.MOST_CLEANINGS):
            mean = self.posterior.mean_at(model.scores(response))
            held_out = response - (response - model.fitted(mean)) / (1 - leverages)
            residuals = values - held_out
            size = scales.deviation(residuals * units, self.scale)
            deviations = np.where(self.trusted, 0.0, residuals * units / size)
            kept = scales.kept_share(deviations, fading)
            change = np.where(kept < 1, held_out + kept * residuals, values) - response
            # A change moves other rows' predictions by about its leverage.
            last, moved = moved, np.sum(change**2 * model.weights * leverages)
            # Each row's change assumes that no other moves, so wild rows that are alike overshoot.
            step = step / 2 if moved > last else step
            response = response + step * change
            if moved <= size**2:
                break
        posterior = replace(self.posterior, mean=mean)
        return replace(
            self, response=response, posterior=posterior, held_out=held_out, deviations=deviations
        )

    def held_out_by(self, folds: Indices, judged: Mask) -> "AdditiveFit":
        """Predict each `judged` row without its whole fold."""
        roots = np.sqrt(self.model.weights)
        misses = roots * (self.response - self.model.fitted(self.posterior.mean))
        for fold in np.unique(folds[judged]):
            rows = np.flatnonzero(folds == fold)
            misses[rows] = left_out(self.model.hat_root(self.posterior, rows), misses[rows])
        return replace(self, held_out=self.response - misses / roots)

    @cached_property
    def outliers(self) -> Mask:
        """The rows that it holds back, if they may be signal: they are several, and they matter.

        Any that lie far beyond the others have none like them, and stay wild.
        """
        misses, odd = np.abs(self.scale.values - self.held_out), ~scales.is_usual(self.deviations)
        if odd.sum() >= constants.FEWEST_ALIKE:
            alike = misses <= constants.FARTHER * np.sort(misses[odd])[-constants.FEWEST_ALIKE]
            squares = self.model.weights * misses**2
            wild = scales.is_wild(self.deviations)
            if squares[wild & alike].sum() > 2 * constants.TRUST_GAIN * squares[alike].sum():
                return np.asarray(odd & alike)
        return np.zeros(len(odd), np.bool_)

    @cached_property
    def trusting_response(self) -> Floats:
        """The response with the outliers as they are."""
        return np.where(self.outliers, self.scale.values, self.response)

    def is_worth_trusting(
        self,
        held_out: Floats,
        fitted: Floats,
        hat_root: Callable[[Indices], Floats],
        folds: Indices | None,
    ) -> bool:
        """Tell whether a fit to the `trusting_response` predicts clearly better, in all the rows.

        Errors that strike at random cannot be predicted, so trusting them never does. A row's own
        copies or group could recite it, so the outliers in one of the `folds` leave together.
        """
        response, weights, held_out = self.trusting_response, self.model.weights, held_out.copy()
        for fold in () if folds is None else np.unique(folds[self.outliers]):
            rows = np.flatnonzero(self.outliers & (folds == fold))
            roots = np.sqrt(weights[rows])
            misses = left_out(hat_root(rows), roots * (response - fitted)[rows]) / roots
            held_out[rows] = response[rows] - misses
        theirs, own = weights * (response - [held_out, self.held_out]) ** 2
        halved = self.outliers & (theirs < own / 4)
        witnesses = halved.sum() if folds is None else len(np.unique(folds[halved]))
        clear = theirs.sum() < (1 - constants.TRUST_GAIN) * own.sum()
        return bool(clear and witnesses > constants.FEWEST_ALIKE / 2)

    def with_trust(self, stop: Callable[[], bool], folds: Indices | None) -> "AdditiveFit":
        """Trust the outliers if they predict each other, once the terms may grow to fit them."""
        if not self.outliers.any():
            return self
        trial = replace(self, response=self.trusting_response).tuned(constants.FEW_STEPS, stop)
        leverages = self.model.leverages(trial.posterior, np.flatnonzero(self.outliers))
        fitted = self.model.fitted(trial.posterior.mean)
        held_out = trial.response - (trial.response - fitted) / (1 - leverages)
        if not self.is_worth_trusting(
            held_out, fitted, partial(self.model.hat_root, trial.posterior), folds
        ):
            return self
        return replace(trial, trusted=self.outliers | self.trusted).cleaned()

    def log_evidence(self, blocks: Sequence[Block]) -> evidence.LogEvidence:
        spans = dict(zip(self.model.blocks, self.model.spans, strict=True))
        return evidence.LogEvidence(self.posterior, [spans[block] for block in blocks])

    def without_idle(self, blocks: Sequence[Block], thresholds: Floats) -> "AdditiveFit":
        """Drop those of some terms whose log evidence is under their thresholds."""
        gone = {blocks[index] for index in self.log_evidence(blocks).idle(thresholds)}
        return self.tuned(0, lambda: False, self.model.without(gone)) if gone else self


def _solved(model: Additive, products: Products, like: AdditiveFit | None) -> Posterior:
    """Solve at the strengths of another fit, where it has the same terms."""
    each, known = 1 / len(model.blocks), like.strengths if like else {}
    first = {Shape.SMOOTH: each / 10, Shape.ROUGH: each / 10}
    strengths = [
        known[block]
        if block in known
        else block.strengths or [first.get(s, each) for s, _ in block.prior.parts]
        for block in model.blocks
    ]
    root = like.posterior.root if like and like.model is model else None
    return evidence.posterior(
        products, model.variances, np.concatenate(strengths), _negligible(model), root
    )


def _negligible(model: Additive) -> float:
    # Many slight lines can add up to much, and they cost little.
    if model.is_straight:
        return 0.0
    costly = model.gram.shape[1] > constants.COSTLY_COEFFICIENTS
    return constants.NEGLIGIBLE_DF * (2 if costly else 1)
