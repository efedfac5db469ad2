import sys

import pytest

from tests.support import expert_verdicts, reference, refusals

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="measures and caps memory as Linux does")


def test_sizes_past_the_limits_are_refused_under_a_memory_cap():
    messages = [message for _, message in refusals()]
    assert all("and the limit is" in message and message.count(". ") >= 1 for message in messages)
    assert "2,097,152" in messages[1] and "x 4,352 states" in messages[9]


@pytest.mark.slow
def test_every_expert_basis_gets_its_verdict_within_4_gb():
    found = expert_verdicts()
    assert found["states"].tolist() == [entry["n_states"] for entry in reference("expert_bases")["bases"].values()]
    assert found["peak GB"].max() < 4
