"""Each kind of parameter as it is in a model with groups."""

from collections.abc import Sequence

from kstbayes.arrays import Array
from kstbayes.errors import InputError
from kstbayes.parameters.base import Parameter
from kstbayes.parameters.grouped_rates import GroupedRates
from kstbayes.parameters.grouped_vector import GroupedVector, PooledVector
from kstbayes.parameters.rates import Rates
from kstbayes.parameters.settings import Settings
from kstbayes.parameters.simplex import Simplex
from kstbayes.parameters.vector import Vector


def for_each_group(parameter: Parameter, names: Sequence[str], reference: Array | None) -> Parameter:
    """One that describes a population."""
    if isinstance(parameter, Simplex):
        return parameter.for_each_group(names)
    assert isinstance(parameter, Vector)
    if parameter.block.constant is not None:
        return parameter
    if PooledVector.suits(parameter) and parameter.blocks:
        return PooledVector(parameter, names, reference)
    grouped = GroupedVector(parameter, names, None, reference)
    grouped.blocks = grouped.blocks if parameter.blocks else ()
    return grouped


def shared_by_groups(parameter: Parameter, names: Sequence[str], settings: Settings) -> Parameter:
    """One that describes items, and so differs only where `by_group` says so."""
    if not any(settings.differs(block.labels).any() for block in parameter.blocks):
        return parameter
    if isinstance(parameter, Rates):
        return GroupedRates(parameter, names)
    if isinstance(parameter, Vector):
        return GroupedVector(parameter, names, settings.differs(parameter.block.labels))
    raise InputError(f"{parameter.name} cannot differ by group.")
