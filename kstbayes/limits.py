"""Sizes past which kstbayes refuses at once instead of exhausting memory."""

from kstbayes.errors import SizeError

MAX_ITEMS = 1_000
MAX_LEVELS = 10  # a level is one digit of a state's label
MAX_SKILLS_OF_AN_ITEM = 6  # in G-DINA, where each of their combinations is a level
MAX_STATES = 2**20  # to build and check a structure; also the limit on skill profiles
MAX_FIT_STATES = 5_000  # for every sampler and analysis
MAX_WALK_STATES = 2**17  # and as many profiles, for the Gibbs sampler's walks and what needs no search
MAX_FIT_PROFILES = 2**14  # without walks
MAX_NUMERICAL_RANK = 2_000  # parameters of a model whose rank is not exact
MAX_IITA_ITEMS = 40
MAX_MARGINS = 2_100  # of M2, in all groups: those of 64 binary items
MAX_PREREQUISITE_WORK = 2_000_000_000  # ordered pairs x distinct patterns x states
MAX_SEARCHED_STATES = 20_000_000  # candidate items x states, in the search for items to add
MAX_GROUPS = 100
MAX_COVARIATES = 50  # each category but the first counts as one
MAX_REGRESSION_PARAMETERS = 600
MAX_PERSONS = 20_000_000
MAX_FIXED_PERSONS = 20_000
MAX_NODES = 1601  # no grid of abilities is refined beyond this
MAX_SIMULATED_ANSWERS = 1_000_000_000  # persons x items
MAX_PATTERN_STATES = 500_000_000  # distinct patterns x states, the work of one likelihood evaluation
MAX_STORED_VALUES = 250_000_000  # numbers in one table of draws or of persons


def require_within(size: int, limit: int, what: str, way_out: str) -> None:
    """Raise `SizeError`, naming the size and the way out, if `size` exceeds `limit`."""
    if size > limit:
        shown = f"{size:,}" if size < 10**15 else f"about 10^{len(str(size)) - 1}"
        raise SizeError(f"{what}: {shown}, and the limit is {limit:,}. {way_out}")
