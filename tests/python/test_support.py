"""The switch that turns a skip into a failure."""

import pytest

from support import missing, outside_data


@pytest.mark.parametrize(
    ("listed", "outcome"),
    [
        ("", pytest.skip.Exception),
        ("gpu", pytest.skip.Exception),
        ("gpu, data", pytest.fail.Exception),
        ("date", pytest.UsageError),
    ],
)
def test_missing_data_fails_only_if_it_is_required(listed, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("REPRO_TEST_REQUIRE", listed)
    monkeypatch.setenv("REPRO_TEST_DATA", str(tmp_path))
    for call in (lambda: missing("data", "none"), lambda: outside_data("absent")):
        with pytest.raises(BaseException) as raised:  # noqa: B017
            call()
        assert raised.type is outcome
