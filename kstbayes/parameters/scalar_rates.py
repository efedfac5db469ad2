"""Rates of binary items, each of which takes any scalar prior."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from kstbayes.arrays import Array
from kstbayes.parameters.rates import Entry, RatePrior, Rates
from kstbayes.parameters.settings import Settings
from kstbayes.priors import Beta, ScalarPrior


class ScalarRates(Rates):
    """Each free rate has its own prior, and all are truncated jointly."""

    def __init__(
        self, rows: Array, labels: Mapping[Entry, str], settings: Settings, orders: Sequence[Array], rule: str
    ) -> None:
        super().__init__(rows, labels, settings, orders, rule)
        self.set_priors([self._prior(group) for group in self.tied_entries])

    @abstractmethod
    def default_prior(self, entry: Entry) -> ScalarPrior: ...

    def _prior(self, group: list[Entry]) -> ScalarPrior:
        labels = [self.labels[entry] for entry in group]
        return self.settings.scalar_prior(labels, self.blocks[0], self.default_prior(group[0]))

    def prior_of(self, group: list[Entry], pair: list[Entry]) -> RatePrior:
        prior = self._prior(group)
        own, rest = (prior.a, prior.b) if isinstance(prior, Beta) else (1, 1)
        return RatePrior(own, rest, *prior.limits)

    def prior_names(self) -> dict[str, str]:
        return dict(zip(self.free_labels, map(repr, self.priors), strict=True))
