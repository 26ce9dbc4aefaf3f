"""A value of the wrong type is refused when its profile is made, and the error says why."""

import numpy as np
import pytest

import plait


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"timestamps": "no"}, "timestamps must be True or False, not 'no'"),
        ({"trimmable": 1}, "trimmable must be True or False, not 1"),
        ({"mpr": 2.5}, "mpr must be a Python int from 1 to 255, not 2.5"),
        ({"mpr": np.int64(3)}, "mpr must be a Python int from 1 to 255"),
        ({"mpr": 10**400}, "mpr must be from 1 to 255"),
        ({"rtt_us": "12"}, "no fabric has rtt_us='12'"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(fields, message):
    with pytest.raises(plait.ConfigError, match=message):
        plait.Profile.spec(**fields)
