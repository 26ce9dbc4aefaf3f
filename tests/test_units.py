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
        (units.parse_rate, "400G", 400 * 10**9),
        (units.parse_rate, "400 Gb/s", 400 * 10**9),
        (units.parse_rate, "100GbE", 100 * 10**9),
        (units.parse_rate, "1.6Tbps", 1600 * 10**9),
        (units.parse_picoseconds, "0", 0),
        (units.parse_picoseconds, "0.001ms", 10**6),
        (units.parse_picoseconds, "80 ps", 80),
        (units.parse_ratio, "3 : 2", 1.5),
        (units.parse_ratio, "4", 4),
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
        (units.parse_rate, "400GB", "ambiguous"),
        (units.parse_rate, "50 GB/s", "ambiguous"),
        (units.parse_rate, "400", "needs a unit"),
        (units.parse_rate, "0G", "less than one bit"),
        (units.parse_picoseconds, "5", "needs a unit"),
        (units.parse_picoseconds, "1e9s", "106 days"),
        (units.parse_ratio, "2:0", "not a ratio"),
        (units.parse_ratio, "2:1:1", "not a ratio"),
    ],
)
def test_a_doubtful_quantity_is_refused_with_the_reason(parse, text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse(text)
