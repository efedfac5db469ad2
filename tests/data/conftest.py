import pytest

import kstbayes as kb


@pytest.fixture
def read_text(tmp_path):
    """Return a function that reads responses from a file with the given text."""

    def read(text, **options):
        path = tmp_path / "responses.csv"
        path.write_text(text, encoding="utf-8")
        return kb.read_responses(path, **options)

    return read
