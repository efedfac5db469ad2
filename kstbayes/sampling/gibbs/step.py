"""The ridge-aware Gibbs sweep as a PyMC step method."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep

from kstbayes.errors import InputError, quoted
from kstbayes.graphs.build import Build, builds_in, density_terms
from kstbayes.progress import Progress
from kstbayes.sampling.gibbs.chain import Chain
from kstbayes.sampling.gibbs.run import ChainRunner, most_sweeps
from kstbayes.sampling.gibbs.table import has_gibbs, plan_sweeps
from kstbayes.spec.variables import free_variables


class RidgeGibbs(BlockedStep):
    """Run the Gibbs sampler of `fit` through ``pm.sample``, on a model from `build`.

    Each chain starts from its own random point and warms up before its first draw, so little or no
    ``tune`` is needed.

    Parameters
    ----------
    sweeps : int, optional
        Sweeps for each draw. By default each chain chooses them during its warm-up.
    model : pymc.Model, optional
        By default, the model of the surrounding ``with`` block.

    Raises
    ------
    InputError
        If the model has terms that `build` did not put there. The step would ignore them.
    """

    name = "ridge_gibbs"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"sweeps": (int, [])}
    default_tune_steps = 10

    def __init__(self, vars: Any = None, *, sweeps: int | None = None, model: Any = None, **options: Any) -> None:
        model = self._model = pm.modelcontext(model)
        build = self._build()
        self._plan, self._requested_sweeps = plan_sweeps(build.spec, build.patterns), sweeps
        self.vars = list(model.value_vars)
        if vars is not None and len(vars) != len(self.vars):
            raise InputError("RidgeGibbs updates all variables of the model together; do not pass a subset.")
        free = model.free_RVs
        unconstrained = [
            rv if (transform := model.rvs_to_transforms[rv]) is None else transform.forward(rv, *rv.owner.inputs)
            for rv in free
        ]
        self._names = [rv.name.rpartition("::")[2] for rv in free]
        self._unconstrain = pm.compile(free, unconstrained, on_unused_input="ignore")
        self.setup_chain(options.get("rng"), 0, 0)

    def _build(self) -> Build:
        builds = builds_in(self._model)
        if not builds or not has_gibbs(builds[0].spec, builds[0].patterns) or builds[0].has_expressions:
            raise InputError("RidgeGibbs needs a BLIM, CBLIM, PoLIM or SLM as build(data) returned it. Use NUTS.")
        if foreign := [term.name for term in density_terms(self._model) if term not in set(builds[0].terms)]:
            raise InputError(f"RidgeGibbs does not know the terms {quoted(foreign)} of this model. Use NUTS.")
        return builds[0]

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        self._build()  # terms may have been added since the step was made
        self.rng = np.random.default_rng(rng)
        self._chain: Chain | None = None

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        plan, spec = self._plan, self._plan.spec
        if self._chain is None:
            self._chain = Chain(plan, plan.dispersed_start(self.rng), self.rng)
            found = ChainRunner(plan, [self._chain], 1, Progress(False)).warm_up(
                self._requested_sweeps or most_sweeps(plan)
            )
            self._sweeps = self._requested_sweeps or found
        drawn = plan.points(self._chain.advance(1, self._sweeps)[0])
        values = {name: array for name, (_, array) in free_variables(spec, drawn | spec.neutral()).items()}
        for parameter in spec.parameters:
            values |= parameter.draw_unseen(drawn, self.rng)
        unconstrained = self._unconstrain(*(values[name] for name in self._names))
        return point | {var.name: x for var, x in zip(self.vars, unconstrained, strict=True)}, [
            {"sweeps": self._sweeps}
        ]
