import pytest

from plait import ConfigError, units


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_size, "8", 8),
        (units.parse_size, "64MiB", 64 << 20),
        (units.parse_size, " 64 mib ", 64 << 20),
        (units.parse_size, "1M", 1 << 20),
        (units.parse_size, "1.5kB", 1500),
        (units.parse_size, "1e6", 10**6),
        (units.parse_seconds, "2.5", 2.5),
        (units.parse_seconds, "200ms", 0.2),
        (units.parse_seconds, "2\N{MICRO SIGN}s", 2e-6),
        (units.parse_seconds, "1\N{NO-BREAK SPACE}min", 60),
        (units.parse_share, "1%", 0.01),
        (units.parse_share, "0.1 %", 0.001),
        (units.parse_share, ".25", 0.25),
    ],
)
def test_quantities_as_people_type_them(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (units.parse_size, "1,500", "ambiguous"),
        (units.parse_size, "0.5", "whole number"),
        (units.parse_size, "-1", "not a size"),
        (units.parse_size, "5 s", "not a size"),
        (units.parse_seconds, "inf", "not a time"),
        (units.parse_share, "1", "write 1% if you mean"),
        (units.parse_share, "101%", "more than 100%"),
    ],
)
def test_a_doubtful_quantity_is_refused_with_the_reason(parse, text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse(text)
