"""Rank-normalised R-hat, bulk ESS and tail ESS (Vehtari et al. 2021), for thousands of quantities at once.

The numbers are those of ArviZ, which takes several times as long and two seconds to import.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, special

from kstbayes.arrays import Array, blocks, column_quantiles
from kstbayes.display import Hint
from kstbayes.errors import counted

MAX_R_HAT = 1.01
MIN_ESS = 400
_TAILS = (0.05, 0.95)


def _split(draws: Array) -> Array:
    """(chain, draw, quantity) to (quantity, half chain, draw)."""
    half = draws.shape[1] // 2
    return np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))


@lru_cache(8)
def _normal_scores(size: int) -> Array:
    """The score of each whole and half rank."""
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _rank_normalised(chains: Array) -> Array:
    flat = chains.reshape(len(chains), -1)
    order = np.argsort(flat, axis=1)
    ordered, table = np.take_along_axis(flat, order, axis=1), _normal_scores(flat.shape[1])
    scores = np.tile(table[::2], (len(flat), 1))
    for row in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        _, first, size = np.unique(ordered[row], return_index=True, return_counts=True)
        scores[row] = np.repeat(table[2 * first + size - 1], size)
    np.put_along_axis(ordered, order, scores, axis=1)
    return ordered.reshape(chains.shape)


def _r_hat(chains: Array) -> Array:
    n = chains.shape[2]
    return np.sqrt(chains.mean(axis=2).var(axis=1, ddof=1) / chains.var(axis=2, ddof=1).mean(axis=1) + (n - 1) / n)


def _ess(chains: Array) -> Array:
    _, m, n = chains.shape
    means, padded = chains.mean(axis=2, keepdims=True), fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - means, padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :n] / n
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    # Geyer's rule: sum pairs of autocorrelations while they are positive, and make them decrease.
    n_pairs = max(1, (n - 1) // 2)
    pairs = rho[:, : 2 * n_pairs].reshape(len(rho), n_pairs, 2).sum(axis=2)
    stop = np.minimum((pairs > 0).cumprod(axis=1).sum(axis=1), n_pairs - 1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(n_pairs) < stop[:, None])
    last = rho[np.arange(len(rho)), 2 * stop]
    tau = -1 + 2 * kept.sum(axis=1) + np.where(pairs[np.arange(len(rho)), stop] >= 0, last, last.clip(0))
    return m * n / np.maximum(tau, 1 / np.log10(m * n))


def bulk_ess(draws: Array) -> Array:
    """Bulk effective sample size of (chain, draw, quantity); NaN for a constant."""
    return mixing(draws, with_r_hat=False)[0]


def mean_ess(draws: Array) -> Array:
    """Effective sample size of the mean; as in ArviZ, that of a constant is the number of draws."""
    size = draws.shape[0] * (draws.shape[1] // 2 * 2)
    ess, varying = np.full(draws.shape[2], float(size)), np.flatnonzero(np.ptp(_split(draws), axis=(1, 2)) >= 1e-15)
    for part in blocks(len(varying), size, 200_000):
        ess[varying[part]] = _ess(_split(draws[..., varying[part]]))
    return ess


def tail_ess(draws: Array) -> Array:
    """The lesser effective sample size of the 5% and the 95% quantile; NaN where `mixing` gives that."""
    ess, varying = np.full(draws.shape[2], np.nan), _varying(draws)
    for part in blocks(len(varying), draws.shape[0] * draws.shape[1], 200_000):
        values = draws[..., varying[part]]
        cuts = column_quantiles(values.reshape(-1, values.shape[2]), _TAILS)
        ess[varying[part]] = np.minimum(*(mean_ess((values <= cut).astype(float)) for cut in cuts))
    return ess


def _varying(draws: Array) -> Array:
    return np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0) if draws.shape[1] >= 4 else np.empty(0, dtype=int)


def mixing(draws: Array, with_r_hat: bool = True) -> tuple[Array, Array]:
    """Bulk ESS and R-hat of (chain, draw, quantity); NaN for a constant or for fewer than 4 draws."""
    ess, r_hat = np.full((2, draws.shape[2]), np.nan)
    varying = _varying(draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        for part in blocks(len(varying), draws.shape[0] * draws.shape[1], 200_000):
            chains = _split(draws[..., varying[part]])
            scores = _rank_normalised(chains)
            ess[varying[part]] = _ess(scores)
            if with_r_hat:
                folded = _rank_normalised(np.abs(chains - np.median(chains, axis=(1, 2), keepdims=True)))
                r_hat[varying[part]] = np.fmax(_r_hat(scores), _r_hat(folded))
    return ess, r_hat


def _least(ess: Array) -> float:
    return 0.0 if np.isnan(ess).all() else float(np.nanmin(ess))


@dataclass(frozen=True, eq=False)
class Convergence:
    """Whether the chains of a fit agree and hold enough information."""

    labels: list[str]
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array
    divergences: int = 0
    restarted_chains: tuple[int, ...] = ()  # those that left a much lower mode for another chain's, in the warm-up
    shortfall: float = 0.0  # how far draws from elsewhere lie below a posterior's log-likelihood, if clearly so

    @property
    def smallest_ess(self) -> float:
        """The least bulk ESS of any quantity."""
        return _least(self.ess_bulk)

    @property
    def smallest_tail_ess(self) -> float:
        """The least tail ESS of any quantity; the ends of the intervals rest on it."""
        return _least(self.ess_tail)

    @property
    def largest_r_hat(self) -> float:
        """The greatest R-hat of any quantity."""
        return float(np.nan_to_num(self.r_hat, nan=1.0, posinf=np.inf).max())

    @property
    def problems(self) -> list[str]:
        """What speaks against convergence; empty if nothing does."""
        found = []
        if self.shortfall:
            found.append(f"their log-likelihood lies {self.shortfall:,.0f} below that of a posterior")
        if self.largest_r_hat > MAX_R_HAT:
            found.append(
                f"R-hat is {self.largest_r_hat:.3f} for {self.labels[np.nanargmax(self.r_hat)]} (limit {MAX_R_HAT})"
            )
        for kind, ess in (("bulk", self.ess_bulk), ("tail", self.ess_tail)):
            if _least(ess) < MIN_ESS:
                worst = self.labels[np.nan_to_num(ess, nan=np.inf).argmin()]
                found.append(f"{kind} ESS is {_least(ess):.0f} for {worst} (needs {MIN_ESS})")
        if self.divergences:
            found.append(f"{counted(self.divergences, 'transition')} diverged")
        return found

    @property
    def has_mixed(self) -> bool:
        """Whether R-hat and ESS are within their limits."""
        return self.largest_r_hat <= MAX_R_HAT and min(self.smallest_ess, self.smallest_tail_ess) >= MIN_ESS

    @property
    def converged(self) -> bool:
        """R-hat at most 1.01, bulk and tail ESS at least 400, no divergences, and no shortfall."""
        return not self.problems

    def sentences(self) -> list[str]:
        """The verdict, and what to do."""
        sentences = [self._verdict()]
        if not self.has_mixed and not self.shortfall:
            modes = " If R-hat stays high, the chains may sit in different modes, so compare their traces."
            sentences += ["Take more draws." + modes * (self.largest_r_hat > 1.1), Hint("Raise draws= or thin=.")]
        if self.divergences and not self.shortfall:
            sentences.append(
                Hint("Raise target_accept towards 0.99, or use sampler='gibbs' where the model allows it.")
            )
        if self.restarted_chains:
            sentences.append(
                f"In the warm-up, {counted(len(self.restarted_chains), 'chain')} sat in a much lower mode and "
                "restarted from the best chain, so their agreement says less than usual."
            )
        return sentences

    def __repr__(self) -> str:
        return " ".join(self.sentences())

    def _verdict(self) -> str:
        if self.shortfall:
            return (
                f"These draws are not a posterior of these data under this model: {'; '.join(self.problems)}. They may "
                "come from the prior, from other data, or from items or states in another order."
            )
        if self.converged:
            return (
                f"The chains converged: R-hat is at most {self.largest_r_hat:.3f}, bulk ESS at least "
                f"{self.smallest_ess:,.0f} and tail ESS at least {self.smallest_tail_ess:,.0f}."
            )
        return f"The chains have not converged: {'; '.join(self.problems)}."
