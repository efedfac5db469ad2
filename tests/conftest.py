import os

import matplotlib
import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the test workers already fill the cores
matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
