import pytest

from tools.checks.versions import newer_than


@pytest.mark.parametrize(
    ("pin", "versions", "newer"),
    [
        ("1.23.2", ["1.9.0", "1.23.2"], None),
        ("1.23.2", ["1.30.4", "1.23.10", "1.4"], "1.30.4"),
        ("1.3", ["1.3.2", "1.4.0rc1"], None),
        ("1.1.0.post20250205", ["1.1.0", "1.1.0.post20260101"], "1.1.0.post20260101"),
    ],
)
def test_a_pin_is_behind_if_it_keeps_a_later_release_out(pin, versions, newer):
    assert newer_than(pin, versions) == newer
