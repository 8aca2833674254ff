"""From a table's sums to the loss report of the whole, or of any part."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

from shrinkwise.loss import views
from shrinkwise.loss.figures import Band, Ceiling, Extent, Loss
from shrinkwise.loss.refutation import Refutation
from shrinkwise.loss.slices import SlicedSums
from shrinkwise.loss.sums import LossSums

DISAGREEING = (
    "The two estimates of the error (with and without the prior) disagree, so the fitted prior "
    "does not describe these rows well. The overall error allows for that, but each row's sd and "
    "interval do not."
)


@dataclass(frozen=True)
class Appraiser:
    """All that is known of a table beyond its sums.

    Attributes:
        trust: From 0 to 1: how sure the rule is that its prior fits the rows.
        skewed: Whether the rows are counts.
        noise_error: The relative standard error of the variances, if their scale was fitted.
    """

    unit: float
    trust: float
    skewed: bool
    has_unbiased: bool
    noise_error: float = 0.0
    refutation: Refutation | None = None

    def whole(self, sums: SlicedSums) -> Loss:
        # The prior was fitted to the refuted rows too, so it cannot be trusted for the others.
        loss = self._loss(sums, self.trust * (self.refutation is None))
        if not loss.refuted and any(map(views.disagree, sums.alike)):
            return replace(loss, notes=(DISAGREEING,))
        return loss

    def part(self, sums: SlicedSums, whole: Loss, chosen: bool | None) -> Loss:
        """`chosen` says whether the rows were picked by their values; None where that is unknown.

        A part may be unlike the rest, so the prior is not trusted for rows that are fixed. Where
        it is not known to fit the whole, or the choice is unknown, the range spans both views.
        """
        loss = self._loss(sums, None if chosen else 0.0)
        if chosen is None or (chosen and (self.trust < 0.5 or whole.notes or whole.refuted)):
            other = self._loss(sums, 0.0 if chosen else None)
            loss = replace(loss, extents=loss.extents + other.extents)
        if chosen is False and self.trust and not whole.refuted:
            loss = replace(loss, estimate=self._loss(sums, self.trust).estimate)
        return replace(loss, estimate=min(loss.estimate, whole.estimate), whole=whole)

    def _loss(self, sums: SlicedSums, trust: float | None) -> Loss:
        """With no `trust` at all, the rows are taken as chosen by their values."""
        refuted, scale, total = self._refuted(sums), self.unit**2, sums.total
        sound = sums.only(sums.keys() - refuted)
        seen = [self._view(alike, trust) for alike in sound.alike]
        estimate, bands = sum(view.estimate for view in seen), [v.band.scaled(scale) for v in seen]
        ceilings, floors = [], []
        if len(seen) > 1:
            precise = accumulate(sound[place] for place in sorted(sound)[:-1])
            floors = [self._view(part, trust and 0.0).band.scaled(scale) for part in precise]
        if refuted and self.refutation:
            part = sums.only(refuted).total
            estimate += part.raw
            sd, typical = (
                math.sqrt(2 * part.raw_weighted_square),
                part.raw_weighted_square / (part.raw or 1),
            )
            noise = Band(part.raw, sd, sd, 2 * typical).scaled(scale * self.refutation.inflation)
            ceilings.append(Ceiling(scale * part.moved, noise))
        return Loss(
            scale * estimate,
            scale * total.unbiased if self.has_unbiased else None,
            scale * total.posterior,
            scale * total.raw,
            refuted=bool(refuted),
            extents=(Extent(tuple(bands), tuple(ceilings), tuple(floors)),),
        ).after(total.moves * scale)

    def _view(self, sums: LossSums, trust: float | None) -> views.View:
        if trust is None:
            return views.of_chosen_rows(sums)
        se_variance = sums.se_variance + (self.noise_error * sums.pooled) ** 2
        return views.of_fixed_rows(replace(sums, se_variance=se_variance), trust, self.skewed)

    def _refuted(self, sums: SlicedSums) -> set[int]:
        if self.refutation is None:
            return set()
        places = self.refutation.places
        return {k for k, part in sums.items() if part.weight and (places is None or k in places)}
