"""PyTensor Ops: the fused likelihood kernel, and draws from a truncated prior."""

import warnings
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    numba_funcify,
    numba_njit,
    register_funcify_default_op_cache_key,
)

from kstbayes.likelihood.code_digest import compute_digest
from kstbayes.likelihood.kernel import value_and_gradient
from kstbayes.parameters.base import Parameter


class MixtureLikelihood(Op):
    """From (weights, emission, levels, nodes, rows, counts), in one pass: the log-likelihood, each
    pattern's log probability, and the log-likelihood's gradients in the weights and the emission.

    It has no second derivative; the plain graph serves Hessians and JAX.
    """

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor_variable(value) for value in inputs]
        return Apply(self, tensors, [pt.dscalar(), pt.dvector(), pt.dvector(), pt.dtensor3()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        results = value_and_gradient(*(np.array(value, order="C") for value in inputs))
        total = inputs[-1] @ results[0] if len(inputs[-1]) else 0.0
        for output, value in zip(outputs, (np.asarray(total), *results), strict=True):
            output[0] = value

    def infer_shape(self, node: Apply, shapes: Any) -> Any:
        return [(), (shapes[4][0],), shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> Any:
        return [[True] * 4] * 2 + [[False] * 4] * 4

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        in_use = [not isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents]
        if any(in_use[2:]):
            raise NotImplementedError("The fused kernel has no second derivative. Use build(data, kernel=False).")
        if in_use[1]:
            counts = cotangents[1] + (cotangents[0] * inputs[-1] if in_use[0] else 0)
            gradients = self(*inputs[:-1], counts)[2:]
        else:
            gradients = [cotangents[0] * gradient for gradient in outputs[2:]]
        return [*gradients, *(disconnected_type() for _ in inputs[2:])]


@register_funcify_default_op_cache_key(MixtureLikelihood)
def _compile_likelihood(op: Op, node: Apply, **options: Any) -> Any:
    @numba_njit
    def likelihood(weights: Any, emission: Any, levels: Any, nodes: Any, rows: Any, counts: Any) -> Any:
        # Copies have one memory layout, so the kernel is compiled once.
        logged, d_weights, d_emission = value_and_gradient(
            weights.copy(), emission.copy(), levels.copy(), nodes.copy(), rows.copy(), counts.copy()
        )
        total = 0.0
        for p in range(len(counts)):
            total += counts[p] * logged[p]
        return np.asarray(total), logged, d_weights, d_emission

    # PyTensor's cache key ignores the source, so an edited kernel would otherwise keep its old code.
    return likelihood, int(compute_digest(likelihood), 16)


class PriorDraw(Op):
    """A parameter's coordinates drawn from their prior, as a function of a random seed."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter

    def make_node(self, seed: Any) -> Apply:
        return Apply(self, [pt.as_tensor_variable(seed)], [pt.tensor(shape=(len(self.parameter.free_labels),))])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        drawn = self.parameter.draw_prior(np.random.default_rng(int(inputs[0])), 1)
        outputs[0][0] = self.parameter.free(drawn[self.parameter.name])[0]


@numba_funcify.register(PriorDraw)
def _compile_prior_draw(op: Op, node: Apply, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it calls back into Python, which is cheap here
        return generate_fallback_impl(op, node)
