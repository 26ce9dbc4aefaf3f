"""What happens to every tool's output on its way into a file."""

import contextlib

import pytest

from plait.errors import ConfigError
from tests.accept import samples
from tests.accept.samples import prefixed

SAMPLES = {
    "nccl-tests": samples.nccl(),
    "perftest-bandwidth": samples.bandwidth(),
    "perftest-latency": samples.latency(),
    "iperf3": samples.recorded("iperf3-udp.txt"),
    "ethtool": samples.ethtool(0) + samples.ethtool(1),
    "hw_counters": samples.hw_counters(0) + samples.hw_counters(1),
    "lldp": samples.lldp(samples.wiring()["gpu001"]),
    "nvidia-smi": samples.utilisation([97] * 4),
}
CHANGES = {
    "prompts": lambda text: f"[ops@gpu001 ~]$ ./test.sh\n{text}[ops@gpu001 ~]$ ",
    "pdsh": lambda text: prefixed("gpu001: ", text),
    "dshbak": lambda text: f"{'-' * 16}\ngpu001\n{'-' * 16}\n{text}",
    "srun": lambda text: prefixed(" 0: ", text),
    "mpirun": lambda text: prefixed("[1,0]<stdout>:", text),
    "kubectl": lambda text: prefixed("2026-11-02T10:00:00.123456789Z ", text),
    "quoted": lambda text: prefixed("> ", f"Here it is:\n```\n{text}```\n"),
    "dshbak, double-spaced": lambda text: f"{'-' * 16} \n\ngpu001\n\n{'-' * 16}\t\n{text}",
    "curly quotes": lambda text: text.replace('"', "\u201d"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", SAMPLES)
def test_the_result_is_the_same(judged, kind, change):
    plain, found = judged(SAMPLES[kind]), judged(CHANGES[change](SAMPLES[kind]))
    assert (found["kind"], found["verdict"]) == (kind, plain["verdict"])
    assert found["measurements"]["rows"] == plain["measurements"]["rows"]


def test_every_tool_in_one_file(judged, rows):
    found = judged("".join(SAMPLES.values()))
    assert found["kind"] == "+".join(sorted(SAMPLES))
    assert len(found["measurements"]["rows"]) == sum(len(rows(each)) for each in SAMPLES.values())


@pytest.mark.parametrize(
    "text",
    [
        samples.nccl(20),
        samples.bandwidth(100),
        samples.latency(35),
        samples.ethtool(0) + samples.ethtool(1, tx_prio3_pause=12),
        samples.lldp({"eth1": ("leaf0", "swp1"), "eth2": ("leaf1", "swp12")}),
    ],
    ids=["nccl-tests", "bandwidth", "latency", "ethtool", "lldp"],
)
def test_a_bad_result_passes_at_no_length(judged, text):
    assert judged(text)["verdict"] != "pass"
    text = text.rstrip("-\n")
    for length in [*range(0, len(text), 17), *range(len(text) - 30, len(text))]:
        with contextlib.suppress(ConfigError):
            assert judged(text[:length])["verdict"] != "pass", text[:length]


def test_a_host_that_pdsh_could_not_reach_is_not_passed(says):
    text = prefixed("gpu001: ", SAMPLES["nvidia-smi"])
    text += "pdsh@head: gpu002: ssh exited with exit code 255\n"
    assert says(text).startswith("inconclusive: gpu002 may be missing")


def test_servers_left_out_of_a_test_are_named(report):
    found = report({"a.log": prefixed("gpu002: ", SAMPLES["nvidia-smi"]), "b.log": samples.nccl()})
    assert found["verdict"] == "inconclusive"
    assert found["untested"] == ["no utilisation result for 3 servers: gpu[001,003-004]"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Dear all,\nit works: 400\n", "is not the output of nccl-tests, perftest"),
        (b"\x7fELF\0\0\1\0\0", "is a binary file"),
        (SAMPLES["lldp"][:-40], "the JSON at line 1 is cut short or garbled at line [1-9][0-9]"),
        ('{"start": 1, "end": 2}', "looks like iperf3"),
    ],
)
def test_other_files_are_refused(judged, content, message):
    with pytest.raises(ConfigError, match=f"a.log: {message}"):
        judged(content)
