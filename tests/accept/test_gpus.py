import re

import pytest

from tests.accept.samples import DMON, GPU_TABLE, utilisation

BUSY = [97] * 100


def test_every_column_is_a_number(rows):
    assert rows(utilisation([97])) == [
        {"run": 0, "timestamp": "2026/11/02 10:00:00.000", "index": 0}
        | {"utilization_gpu_percent": 97, "memory_used_mib": 71000}
    ]
    assert rows(DMON.format(97)) == [
        {"run": 0, "index": 0, "pwr_w": 612, "gtemp_c": 61, "mtemp_c": None}
        | {"utilization_gpu_percent": 97, "mem_percent": 40}
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (utilisation(BUSY, [50] * 100), "pass"),
        (utilisation(BUSY, [49] * 100), "fail: GPU 1: it stays under 50%"),
        (utilisation([0] * 40 + BUSY), "pass"),  # the job was starting
        (utilisation(BUSY + [0] * 10 + BUSY), "pass"),  # a checkpoint
        (utilisation(BUSY + [0] * 60), "fail: .* 60 samples in a row"),
        (utilisation(BUSY)[:-17], "pass"),  # stopped by Ctrl-C
        (utilisation([97], [97], [97], [97]), "inconclusive: .* snapshot"),
        (utilisation(BUSY).replace("97 %", "[N/A]"), "inconclusive: .* not reported"),
        (utilisation([97])[:-17], "inconclusive: the log has no sample"),
        (utilisation([]), "inconclusive: the log has no sample"),
        ("utilization.gpu [%]\n" + "97 %\n97 %\n97 %\n0 %\n" * 9, "inconclusive: .* may be idle"),
        (
            "$ nvidia-smi --query-gpu=index,utilization.gpu --format=csv,noheader,nounits -l 1\n"
            + "0, 12\n" * 5,
            "fail: GPU 0",
        ),
        (DMON.format(12) * 5, "fail: GPU 0"),
        (GPU_TABLE.format(97) * 5, "pass: GPU 0"),
        (GPU_TABLE.format(12), "inconclusive: .* snapshot"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_verdicts(says, text, said):
    assert re.match(said, says(text))
