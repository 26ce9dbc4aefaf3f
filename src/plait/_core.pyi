from collections.abc import Sequence
import enum
from typing import Annotated

import numpy
from numpy.typing import NDArray


def crc32_methods() -> list[str]:
    """The methods that this processor can run. The last is in use."""

def crc32(method: int, data: bytes, crc: int = 0) -> int: ...

NEVER: int = 9223372036854775807

MAX_PLANES: int = 16

class Status(enum.IntEnum):
    ok = 0

    flushed = 1

    closed = 2

    peer_silent = 3

    retries_exceeded = 4

    peer_not_ready = 5

    timed_out = 6

    invalid_request = 7

    remote_access = 8

    remote_operation = 9

    peer_invalid_request = 10

    peer_access = 11

    peer_overrun = 12

    too_long = 13

class EventKind(enum.IntEnum):
    completed = 0

    received = 1

    immediate = 2

    tag_failed = 3

    congestion = 4

    failed = 5

    path_answered = 6

    links_changed = 7

    wake = 8

class Verb(enum.Enum):
    write = 0

    send = 1

    read = 2

    fetch_add = 3

    compare_swap = 4

class Access(enum.IntEnum):
    may_write = 1

    may_read = 2

    may_atomic = 4

class TrafficClass(enum.IntEnum):
    no_trim = 0

    trimmable = 1

    trimmable_retransmission = 2

    trimmed = 3

    trimmed_last_hop = 4

    control = 5

class NsccSettings:
    def __init__(self) -> None: ...

    @property
    def base_rtt(self) -> int: ...

    @base_rtt.setter
    def base_rtt(self, arg: int, /) -> None: ...

    @property
    def target_delay(self) -> int: ...

    @target_delay.setter
    def target_delay(self, arg: int, /) -> None: ...

    @property
    def quick_adapt_delay(self) -> int: ...

    @quick_adapt_delay.setter
    def quick_adapt_delay(self, arg: int, /) -> None: ...

    @property
    def near_zero_delay(self) -> int: ...

    @near_zero_delay.setter
    def near_zero_delay(self, arg: int, /) -> None: ...

    @property
    def link_rate(self) -> float: ...

    @link_rate.setter
    def link_rate(self, arg: float, /) -> None: ...

    @property
    def max_window_bdps(self) -> float: ...

    @max_window_bdps.setter
    def max_window_bdps(self, arg: float, /) -> None: ...

    @property
    def alpha(self) -> float: ...

    @alpha.setter
    def alpha(self, arg: float, /) -> None: ...

    @property
    def fair_increase(self) -> float: ...

    @fair_increase.setter
    def fair_increase(self, arg: float, /) -> None: ...

    @property
    def eta(self) -> float: ...

    @eta.setter
    def eta(self, arg: float, /) -> None: ...

    @property
    def fast_increase(self) -> float: ...

    @fast_increase.setter
    def fast_increase(self, arg: float, /) -> None: ...

    @property
    def gamma(self) -> float: ...

    @gamma.setter
    def gamma(self, arg: float, /) -> None: ...

    @property
    def max_decrease(self) -> float: ...

    @max_decrease.setter
    def max_decrease(self, arg: float, /) -> None: ...

    @property
    def delay_weight(self) -> float: ...

    @delay_weight.setter
    def delay_weight(self, arg: float, /) -> None: ...

    @property
    def adjust_packets(self) -> int: ...

    @adjust_packets.setter
    def adjust_packets(self, arg: int, /) -> None: ...

    @property
    def quick_adapt_gate(self) -> int: ...

    @quick_adapt_gate.setter
    def quick_adapt_gate(self, arg: int, /) -> None: ...

    @property
    def needs_whole_packet(self) -> bool: ...

    @needs_whole_packet.setter
    def needs_whole_packet(self, arg: bool, /) -> None: ...

class MrcSettings:
    def __init__(self) -> None: ...

    @property
    def ports(self) -> int: ...

    @ports.setter
    def ports(self, arg: int, /) -> None: ...

    @property
    def entropies(self) -> int: ...

    @entropies.setter
    def entropies(self, arg: int, /) -> None: ...

    @property
    def first_source_port(self) -> int: ...

    @first_source_port.setter
    def first_source_port(self, arg: int, /) -> None: ...

    @property
    def pkey(self) -> int: ...

    @pkey.setter
    def pkey(self, arg: int, /) -> None: ...

    @property
    def trimmable(self) -> bool: ...

    @trimmable.setter
    def trimmable(self, arg: bool, /) -> None: ...

    @property
    def timestamps(self) -> bool: ...

    @timestamps.setter
    def timestamps(self, arg: bool, /) -> None: ...

    @property
    def mpr(self) -> int: ...

    @mpr.setter
    def mpr(self, arg: int, /) -> None: ...

    @property
    def dynamic_mpr(self) -> bool: ...

    @dynamic_mpr.setter
    def dynamic_mpr(self, arg: bool, /) -> None: ...

    @property
    def mpr_budget(self) -> int: ...

    @mpr_budget.setter
    def mpr_budget(self, arg: int, /) -> None: ...

    @property
    def max_immediates(self) -> int: ...

    @max_immediates.setter
    def max_immediates(self, arg: int, /) -> None: ...

    @property
    def trim_nacks(self) -> bool: ...

    @trim_nacks.setter
    def trim_nacks(self, arg: bool, /) -> None: ...

    @property
    def service_time(self) -> bool: ...

    @service_time.setter
    def service_time(self, arg: bool, /) -> None: ...

    @property
    def backlog_penalty(self) -> int: ...

    @backlog_penalty.setter
    def backlog_penalty(self, arg: int, /) -> None: ...

    @property
    def sack_threshold(self) -> int: ...

    @sack_threshold.setter
    def sack_threshold(self, arg: int, /) -> None: ...

    @property
    def sack_min_packet(self) -> int: ...

    @sack_min_packet.setter
    def sack_min_packet(self, arg: int, /) -> None: ...

    @property
    def sack_per_burst(self) -> bool: ...

    @sack_per_burst.setter
    def sack_per_burst(self, arg: bool, /) -> None: ...

    @property
    def timeout_exponent(self) -> int: ...

    @timeout_exponent.setter
    def timeout_exponent(self, arg: int, /) -> None: ...

    @property
    def linear_retries(self) -> int: ...

    @linear_retries.setter
    def linear_retries(self, arg: int, /) -> None: ...

    @property
    def exponential_retries(self) -> int: ...

    @exponential_retries.setter
    def exponential_retries(self, arg: int, /) -> None: ...

    @property
    def timeout_follows_rtt(self) -> bool: ...

    @timeout_follows_rtt.setter
    def timeout_follows_rtt(self, arg: bool, /) -> None: ...

    @property
    def give_up_after(self) -> int: ...

    @give_up_after.setter
    def give_up_after(self, arg: int, /) -> None: ...

    @property
    def probe_margin(self) -> int: ...

    @probe_margin.setter
    def probe_margin(self, arg: int, /) -> None: ...

    @property
    def reorder_margin(self) -> int: ...

    @reorder_margin.setter
    def reorder_margin(self, arg: int, /) -> None: ...

    @property
    def plane_dead_after(self) -> int: ...

    @plane_dead_after.setter
    def plane_dead_after(self, arg: int, /) -> None: ...

    @property
    def max_probe_interval(self) -> int: ...

    @max_probe_interval.setter
    def max_probe_interval(self, arg: int, /) -> None: ...

    @property
    def losses_to_retire(self) -> int: ...

    @losses_to_retire.setter
    def losses_to_retire(self, arg: int, /) -> None: ...

    @property
    def fast_resend_once(self) -> bool: ...

    @fast_resend_once.setter
    def fast_resend_once(self, arg: bool, /) -> None: ...

    @property
    def reuse_clear_paths(self) -> bool: ...

    @reuse_clear_paths.setter
    def reuse_clear_paths(self, arg: bool, /) -> None: ...

    @property
    def nscc(self) -> NsccSettings | None: ...

    @nscc.setter
    def nscc(self, value: NsccSettings | None) -> None: ...

class TagSetup:
    def __init__(self) -> None: ...

    @property
    def tag(self) -> int: ...

    @tag.setter
    def tag(self, arg: int, /) -> None: ...

    @property
    def first_psn(self) -> int: ...

    @first_psn.setter
    def first_psn(self, arg: int, /) -> None: ...

    @property
    def peer_first_psn(self) -> int: ...

    @peer_first_psn.setter
    def peer_first_psn(self, arg: int, /) -> None: ...

class ConnectionSetup:
    def __init__(self) -> None: ...

    @property
    def node(self) -> int: ...

    @node.setter
    def node(self, arg: int, /) -> None: ...

    @property
    def qp(self) -> int: ...

    @qp.setter
    def qp(self, arg: int, /) -> None: ...

    @property
    def peer_qp(self) -> int: ...

    @peer_qp.setter
    def peer_qp(self, arg: int, /) -> None: ...

    @property
    def first_psn(self) -> int: ...

    @first_psn.setter
    def first_psn(self, arg: int, /) -> None: ...

    @property
    def peer_first_psn(self) -> int: ...

    @peer_first_psn.setter
    def peer_first_psn(self, arg: int, /) -> None: ...

    @property
    def pmtu(self) -> int: ...

    @pmtu.setter
    def pmtu(self, arg: int, /) -> None: ...

    @property
    def plane_rtts(self) -> list[int]: ...

    @plane_rtts.setter
    def plane_rtts(self, arg: Sequence[int], /) -> None: ...

    @property
    def peer_mpr(self) -> int: ...

    @peer_mpr.setter
    def peer_mpr(self, arg: int, /) -> None: ...

    @property
    def peer_max_immediates(self) -> int: ...

    @peer_max_immediates.setter
    def peer_max_immediates(self, arg: int, /) -> None: ...

    @property
    def peer_dynamic_mpr(self) -> bool: ...

    @peer_dynamic_mpr.setter
    def peer_dynamic_mpr(self, arg: bool, /) -> None: ...

    @property
    def peer_service_time(self) -> bool: ...

    @peer_service_time.setter
    def peer_service_time(self, arg: bool, /) -> None: ...

    @property
    def peer_buffer(self) -> int: ...

    @peer_buffer.setter
    def peer_buffer(self, arg: int, /) -> None: ...

    @property
    def peer_flows(self) -> int: ...

    @peer_flows.setter
    def peer_flows(self, arg: int, /) -> None: ...

    @property
    def peer_max_reads(self) -> int: ...

    @peer_max_reads.setter
    def peer_max_reads(self, arg: int, /) -> None: ...

    @property
    def peer_max_messages(self) -> int: ...

    @peer_max_messages.setter
    def peer_max_messages(self, arg: int, /) -> None: ...

    @property
    def peer_send_last(self) -> bool: ...

    @peer_send_last.setter
    def peer_send_last(self, arg: bool, /) -> None: ...

    @property
    def tags(self) -> list[TagSetup]: ...

    @tags.setter
    def tags(self, arg: Sequence[TagSetup], /) -> None: ...

class PlaneStats:
    def __init__(self) -> None: ...

    @property
    def up(self) -> bool: ...

    @up.setter
    def up(self, arg: bool, /) -> None: ...

    @property
    def packets(self) -> int: ...

    @packets.setter
    def packets(self, arg: int, /) -> None: ...

    @property
    def retransmits(self) -> int: ...

    @retransmits.setter
    def retransmits(self, arg: int, /) -> None: ...

    @property
    def bytes(self) -> int: ...

    @bytes.setter
    def bytes(self, arg: int, /) -> None: ...

    @property
    def rtt(self) -> int: ...

    @rtt.setter
    def rtt(self, arg: int, /) -> None: ...

    @property
    def window(self) -> int: ...

    @window.setter
    def window(self, arg: int, /) -> None: ...

    @property
    def good(self) -> int: ...

    @good.setter
    def good(self, arg: int, /) -> None: ...

    @property
    def skipped(self) -> int: ...

    @skipped.setter
    def skipped(self, arg: int, /) -> None: ...

    @property
    def bad(self) -> int: ...

    @bad.setter
    def bad(self, arg: int, /) -> None: ...

    @property
    def denied(self) -> int: ...

    @denied.setter
    def denied(self, arg: int, /) -> None: ...

    @property
    def retirements(self) -> int: ...

    @retirements.setter
    def retirements(self, arg: int, /) -> None: ...

class ConnectionStats:
    def __init__(self) -> None: ...

    @property
    def planes(self) -> list[PlaneStats]: ...

    @planes.setter
    def planes(self, arg: Sequence[PlaneStats], /) -> None: ...

    @property
    def timeouts(self) -> int: ...

    @timeouts.setter
    def timeouts(self, arg: int, /) -> None: ...

    @property
    def probes(self) -> int: ...

    @probes.setter
    def probes(self, arg: int, /) -> None: ...

    @property
    def nacks(self) -> int: ...

    @nacks.setter
    def nacks(self, arg: int, /) -> None: ...

    @property
    def packets_received(self) -> int: ...

    @packets_received.setter
    def packets_received(self, arg: int, /) -> None: ...

    @property
    def duplicates(self) -> int: ...

    @duplicates.setter
    def duplicates(self, arg: int, /) -> None: ...

class Drops:
    def __init__(self) -> None: ...

    @property
    def malformed(self) -> int: ...

    @malformed.setter
    def malformed(self, arg: int, /) -> None: ...

    @property
    def corrupt(self) -> int: ...

    @corrupt.setter
    def corrupt(self, arg: int, /) -> None: ...

    @property
    def stale(self) -> int: ...

    @stale.setter
    def stale(self, arg: int, /) -> None: ...

    @property
    def foreign(self) -> int: ...

    @foreign.setter
    def foreign(self, arg: int, /) -> None: ...

    @property
    def too_short(self) -> int: ...

    @too_short.setter
    def too_short(self, arg: int, /) -> None: ...

    @property
    def wrong_version(self) -> int: ...

    @wrong_version.setter
    def wrong_version(self, arg: int, /) -> None: ...

class DcqcnSettings:
    def __init__(self) -> None: ...

    @property
    def gain(self) -> float: ...

    @gain.setter
    def gain(self, arg: float, /) -> None: ...

    @property
    def cut_interval(self) -> int: ...

    @cut_interval.setter
    def cut_interval(self, arg: int, /) -> None: ...

    @property
    def alpha_interval(self) -> int: ...

    @alpha_interval.setter
    def alpha_interval(self, arg: int, /) -> None: ...

    @property
    def increase_interval(self) -> int: ...

    @increase_interval.setter
    def increase_interval(self, arg: int, /) -> None: ...

    @property
    def increase_bytes(self) -> int: ...

    @increase_bytes.setter
    def increase_bytes(self, arg: int, /) -> None: ...

    @property
    def fast_recovery_steps(self) -> int: ...

    @fast_recovery_steps.setter
    def fast_recovery_steps(self, arg: int, /) -> None: ...

    @property
    def additive_step(self) -> float: ...

    @additive_step.setter
    def additive_step(self, arg: float, /) -> None: ...

    @property
    def hyper_step(self) -> float: ...

    @hyper_step.setter
    def hyper_step(self, arg: float, /) -> None: ...

    @property
    def min_rate(self) -> float: ...

    @min_rate.setter
    def min_rate(self, arg: float, /) -> None: ...

    @property
    def clamp_target(self) -> bool: ...

    @clamp_target.setter
    def clamp_target(self, arg: bool, /) -> None: ...

class RoceSettings:
    def __init__(self) -> None: ...

    @property
    def ports(self) -> int: ...

    @ports.setter
    def ports(self, arg: int, /) -> None: ...

    @property
    def link_rate(self) -> float: ...

    @link_rate.setter
    def link_rate(self, arg: float, /) -> None: ...

    @property
    def first_source_port(self) -> int: ...

    @first_source_port.setter
    def first_source_port(self, arg: int, /) -> None: ...

    @property
    def source_ports(self) -> int: ...

    @source_ports.setter
    def source_ports(self, arg: int, /) -> None: ...

    @property
    def ack_interval(self) -> int: ...

    @ack_interval.setter
    def ack_interval(self, arg: int, /) -> None: ...

    @property
    def timeout(self) -> int: ...

    @timeout.setter
    def timeout(self, arg: int, /) -> None: ...

    @property
    def retries(self) -> int: ...

    @retries.setter
    def retries(self, arg: int, /) -> None: ...

    @property
    def give_up_after(self) -> int: ...

    @give_up_after.setter
    def give_up_after(self, arg: int, /) -> None: ...

    @property
    def cnp_interval(self) -> int: ...

    @cnp_interval.setter
    def cnp_interval(self, arg: int, /) -> None: ...

    @property
    def cnp_delay(self) -> int: ...

    @cnp_delay.setter
    def cnp_delay(self, arg: int, /) -> None: ...

    @property
    def dcqcn(self) -> DcqcnSettings | None: ...

    @dcqcn.setter
    def dcqcn(self, value: DcqcnSettings | None) -> None: ...

class Buffer:
    def __init__(self, source: object | None, writable: bool = False) -> None: ...

    @staticmethod
    def at(address: int, size: int, owner: object) -> Buffer:
        """Memory that the caller vouches for, while `owner` lives."""

    @property
    def address(self) -> int: ...

    @property
    def size(self) -> int: ...

class Host:
    def add_region(self, key: int, buffer: Buffer, only_qp: int = 0, access: int = 1) -> bool:
        """False if the key is taken."""

    def remove_region(self, key: int) -> None: ...

    def post(self, qp: int, buffer: Buffer, start: int, size: int, key: int, address: int, immediate: int | None, token: object | None, verb: Verb = Verb.write, tag: int = 0, fence: bool = False) -> None: ...

    def post_receive(self, qp: int, buffer: Buffer, tag: int, token: object | None) -> None: ...

    def drain(self, append: object) -> int:
        """
        Passes each waiting event to `append` as (kind, qp, status or value, token or detail).
        Returns how many there have ever been.
        """

    def connect(self, setup: ConnectionSetup) -> None: ...

    def disconnect(self, qp: int) -> None: ...

    def fail(self, qp: int, status: Status) -> None: ...

    def post_receives(self, qp: int, count: int) -> None: ...

    def deny_path(self, qp: int, port: int, index: int, denied: bool) -> None: ...

    def set_flow_control(self, qp: int, enabled: bool) -> None: ...

    def stats(self, qp: int) -> ConnectionStats | None: ...

    def set_port(self, port: int, up: bool) -> None: ...

    def probe_path(self, node: int, port: int, id: int, padding: int, entropy: int | None = None) -> None: ...

    def drops(self) -> Drops: ...

    def damage(self, count: int = 1, skip: int = 0, share: float = 1.0, seed: int = 0, min_size: int = 0, max_size: int = 4294967295, shift: int = 0) -> None:
        """
        For tests: flips a bit in, or shifts, packets that have passed their CRC, as they are placed.
        """

    def damaged(self) -> int:
        """How many packets the last call of `damage` has struck."""

    def wake(self) -> None:
        """Makes every waiter look again."""

class SackMode(enum.Enum):
    off = 0

    delayed = 1

    immediate = 2

    timed = 3

class MetaRoceSettings:
    def __init__(self) -> None: ...

    @property
    def ports(self) -> int: ...

    @ports.setter
    def ports(self, arg: int, /) -> None: ...

    @property
    def entropies(self) -> int: ...

    @entropies.setter
    def entropies(self, arg: int, /) -> None: ...

    @property
    def first_source_port(self) -> int: ...

    @first_source_port.setter
    def first_source_port(self, arg: int, /) -> None: ...

    @property
    def send_last(self) -> bool: ...

    @send_last.setter
    def send_last(self, arg: bool, /) -> None: ...

    @property
    def max_reads(self) -> int: ...

    @max_reads.setter
    def max_reads(self, arg: int, /) -> None: ...

    @property
    def max_peer_reads(self) -> int: ...

    @max_peer_reads.setter
    def max_peer_reads(self, arg: int, /) -> None: ...

    @property
    def max_messages(self) -> int: ...

    @max_messages.setter
    def max_messages(self, arg: int, /) -> None: ...

    @property
    def brnr_backoff(self) -> int: ...

    @brnr_backoff.setter
    def brnr_backoff(self, arg: int, /) -> None: ...

    @property
    def hrnr_backoff(self) -> int: ...

    @hrnr_backoff.setter
    def hrnr_backoff(self, arg: int, /) -> None: ...

    @property
    def brnr_retries(self) -> int: ...

    @brnr_retries.setter
    def brnr_retries(self, arg: int, /) -> None: ...

    @property
    def hrnr_timeout(self) -> int: ...

    @hrnr_timeout.setter
    def hrnr_timeout(self, arg: int, /) -> None: ...

    @property
    def request_timeout(self) -> int: ...

    @request_timeout.setter
    def request_timeout(self, arg: int, /) -> None: ...

    @property
    def flows(self) -> int: ...

    @flows.setter
    def flows(self, arg: int, /) -> None: ...

    @property
    def receive_flows(self) -> int: ...

    @receive_flows.setter
    def receive_flows(self, arg: int, /) -> None: ...

    @property
    def batch(self) -> int: ...

    @batch.setter
    def batch(self, arg: int, /) -> None: ...

    @property
    def average_window(self) -> int: ...

    @average_window.setter
    def average_window(self, arg: int, /) -> None: ...

    @property
    def drained(self) -> int: ...

    @drained.setter
    def drained(self, arg: int, /) -> None: ...

    @property
    def ack_delay(self) -> int: ...

    @ack_delay.setter
    def ack_delay(self, arg: int, /) -> None: ...

    @property
    def max_ack_age(self) -> int: ...

    @max_ack_age.setter
    def max_ack_age(self, arg: int, /) -> None: ...

    @property
    def sack_mode(self) -> SackMode: ...

    @sack_mode.setter
    def sack_mode(self, arg: SackMode, /) -> None: ...

    @property
    def reorder_tolerance(self) -> float: ...

    @reorder_tolerance.setter
    def reorder_tolerance(self, arg: float, /) -> None: ...

    @property
    def flow_rtt_shift(self) -> int: ...

    @flow_rtt_shift.setter
    def flow_rtt_shift(self, arg: int, /) -> None: ...

    @property
    def qp_rtt_shift(self) -> int: ...

    @qp_rtt_shift.setter
    def qp_rtt_shift(self, arg: int, /) -> None: ...

    @property
    def min_rto(self) -> int: ...

    @min_rto.setter
    def min_rto(self, arg: int, /) -> None: ...

    @property
    def max_rto(self) -> int: ...

    @max_rto.setter
    def max_rto(self, arg: int, /) -> None: ...

    @property
    def rho(self) -> int: ...

    @rho.setter
    def rho(self, arg: int, /) -> None: ...

    @property
    def resend_count(self) -> int: ...

    @resend_count.setter
    def resend_count(self, arg: int, /) -> None: ...

    @property
    def linear_retries(self) -> int: ...

    @linear_retries.setter
    def linear_retries(self, arg: int, /) -> None: ...

    @property
    def retry_count(self) -> int: ...

    @retry_count.setter
    def retry_count(self, arg: int, /) -> None: ...

    @property
    def give_up_after(self) -> int: ...

    @give_up_after.setter
    def give_up_after(self, arg: int, /) -> None: ...

    @property
    def retries_per_entropy(self) -> int: ...

    @retries_per_entropy.setter
    def retries_per_entropy(self, arg: int, /) -> None: ...

    @property
    def migration_limit(self) -> int: ...

    @migration_limit.setter
    def migration_limit(self, arg: int, /) -> None: ...

    @property
    def plane_dead_after(self) -> int: ...

    @plane_dead_after.setter
    def plane_dead_after(self, arg: int, /) -> None: ...

    @property
    def max_probe_interval(self) -> int: ...

    @max_probe_interval.setter
    def max_probe_interval(self, arg: int, /) -> None: ...

    @property
    def debounce(self) -> int: ...

    @debounce.setter
    def debounce(self, arg: int, /) -> None: ...

    @property
    def baseline(self) -> bool: ...

    @baseline.setter
    def baseline(self, arg: bool, /) -> None: ...

    @property
    def link_gbps(self) -> float: ...

    @link_gbps.setter
    def link_gbps(self, arg: float, /) -> None: ...

    @property
    def rate_offset_gbps(self) -> float: ...

    @rate_offset_gbps.setter
    def rate_offset_gbps(self, arg: float, /) -> None: ...

    @property
    def rate_limit_gbps(self) -> float: ...

    @rate_limit_gbps.setter
    def rate_limit_gbps(self, arg: float, /) -> None: ...

    @property
    def epsilon(self) -> float: ...

    @epsilon.setter
    def epsilon(self, arg: float, /) -> None: ...

    @property
    def beta(self) -> float: ...

    @beta.setter
    def beta(self, arg: float, /) -> None: ...

    @property
    def gamma(self) -> float: ...

    @gamma.setter
    def gamma(self, arg: float, /) -> None: ...

    @property
    def omega(self) -> int: ...

    @omega.setter
    def omega(self, arg: int, /) -> None: ...

    @property
    def qwnd_min(self) -> int: ...

    @qwnd_min.setter
    def qwnd_min(self, arg: int, /) -> None: ...

    @property
    def fwnd_max(self) -> int: ...

    @fwnd_max.setter
    def fwnd_max(self, arg: int, /) -> None: ...

    @property
    def fwnd_floor(self) -> int: ...

    @fwnd_floor.setter
    def fwnd_floor(self, arg: int, /) -> None: ...

    @property
    def initial_qwnd_max(self) -> int: ...

    @initial_qwnd_max.setter
    def initial_qwnd_max(self, arg: int, /) -> None: ...

    @property
    def fast_start_burst(self) -> int: ...

    @fast_start_burst.setter
    def fast_start_burst(self, arg: int, /) -> None: ...

    @property
    def skip_high_rtt(self) -> bool: ...

    @skip_high_rtt.setter
    def skip_high_rtt(self, arg: bool, /) -> None: ...

    @property
    def signal_interval(self) -> int: ...

    @signal_interval.setter
    def signal_interval(self, arg: int, /) -> None: ...

class MetaRoceCounters:
    def __init__(self) -> None: ...

    @property
    def acks_sent(self) -> int: ...

    @acks_sent.setter
    def acks_sent(self, arg: int, /) -> None: ...

    @property
    def acks_sent_with_ce(self) -> int: ...

    @acks_sent_with_ce.setter
    def acks_sent_with_ce(self, arg: int, /) -> None: ...

    @property
    def sacks_sent(self) -> int: ...

    @sacks_sent.setter
    def sacks_sent(self, arg: int, /) -> None: ...

    @property
    def qwnd_min_clamps(self) -> int: ...

    @qwnd_min_clamps.setter
    def qwnd_min_clamps(self, arg: int, /) -> None: ...

    @property
    def qwnd_max_clamps(self) -> int: ...

    @qwnd_max_clamps.setter
    def qwnd_max_clamps(self, arg: int, /) -> None: ...

    @property
    def rcn_reductions(self) -> int: ...

    @rcn_reductions.setter
    def rcn_reductions(self, arg: int, /) -> None: ...

    @property
    def flows_zeroed_by_rcn(self) -> int: ...

    @flows_zeroed_by_rcn.setter
    def flows_zeroed_by_rcn(self, arg: int, /) -> None: ...

    @property
    def dropped_source_qp(self) -> int: ...

    @dropped_source_qp.setter
    def dropped_source_qp(self, arg: int, /) -> None: ...

    @property
    def dropped_empty_write(self) -> int: ...

    @dropped_empty_write.setter
    def dropped_empty_write(self, arg: int, /) -> None: ...

    @property
    def acks_for_unsent_fsn(self) -> int: ...

    @acks_for_unsent_fsn.setter
    def acks_for_unsent_fsn(self, arg: int, /) -> None: ...

    @property
    def acks_for_unsent_msn(self) -> int: ...

    @acks_for_unsent_msn.setter
    def acks_for_unsent_msn(self, arg: int, /) -> None: ...

    @property
    def acks_too_old(self) -> int: ...

    @acks_too_old.setter
    def acks_too_old(self, arg: int, /) -> None: ...

    @property
    def retransmits(self) -> int: ...

    @retransmits.setter
    def retransmits(self, arg: int, /) -> None: ...

    @property
    def retransmits_by_sack(self) -> int: ...

    @retransmits_by_sack.setter
    def retransmits_by_sack(self, arg: int, /) -> None: ...

    @property
    def retransmits_by_timeout(self) -> int: ...

    @retransmits_by_timeout.setter
    def retransmits_by_timeout(self, arg: int, /) -> None: ...

    @property
    def needed_retransmits(self) -> int: ...

    @needed_retransmits.setter
    def needed_retransmits(self, arg: int, /) -> None: ...

    @property
    def spurious_retransmits(self) -> int: ...

    @spurious_retransmits.setter
    def spurious_retransmits(self, arg: int, /) -> None: ...

    @property
    def brnr_probes_sent(self) -> int: ...

    @brnr_probes_sent.setter
    def brnr_probes_sent(self, arg: int, /) -> None: ...

    @property
    def brnrs_sent(self) -> int: ...

    @brnrs_sent.setter
    def brnrs_sent(self, arg: int, /) -> None: ...

    @property
    def brnr_bits_received(self) -> int: ...

    @brnr_bits_received.setter
    def brnr_bits_received(self, arg: int, /) -> None: ...

    @property
    def hrnrs_sent(self) -> int: ...

    @hrnrs_sent.setter
    def hrnrs_sent(self, arg: int, /) -> None: ...

    @property
    def hrnrs_received(self) -> int: ...

    @hrnrs_received.setter
    def hrnrs_received(self, arg: int, /) -> None: ...

    @property
    def naks_sent(self) -> list[int]: ...

    @naks_sent.setter
    def naks_sent(self, arg: Sequence[int], /) -> None: ...

    @property
    def naks_received(self) -> list[int]: ...

    @naks_received.setter
    def naks_received(self, arg: Sequence[int], /) -> None: ...

    @property
    def entropy_changes(self) -> int: ...

    @entropy_changes.setter
    def entropy_changes(self, arg: int, /) -> None: ...

    @property
    def failovers(self) -> int: ...

    @failovers.setter
    def failovers(self, arg: int, /) -> None: ...

    @property
    def rtt_histogram(self) -> list[int]: ...

    @rtt_histogram.setter
    def rtt_histogram(self, arg: Sequence[int], /) -> None: ...

class FlowSignals:
    def __init__(self) -> None: ...

    @property
    def port(self) -> int: ...

    @port.setter
    def port(self, arg: int, /) -> None: ...

    @property
    def window(self) -> int: ...

    @window.setter
    def window(self, arg: int, /) -> None: ...

    @property
    def in_flight(self) -> int: ...

    @in_flight.setter
    def in_flight(self, arg: int, /) -> None: ...

    @property
    def srtt(self) -> int: ...

    @srtt.setter
    def srtt(self, arg: int, /) -> None: ...

    @property
    def delivered(self) -> int: ...

    @delivered.setter
    def delivered(self, arg: int, /) -> None: ...

    @property
    def marked(self) -> int: ...

    @marked.setter
    def marked(self, arg: int, /) -> None: ...

    @property
    def retransmits(self) -> int: ...

    @retransmits.setter
    def retransmits(self, arg: int, /) -> None: ...

    @property
    def timeouts(self) -> int: ...

    @timeouts.setter
    def timeouts(self, arg: int, /) -> None: ...

class Signals:
    def __init__(self) -> None: ...

    @property
    def now(self) -> int: ...

    @now.setter
    def now(self, arg: int, /) -> None: ...

    @property
    def srtt(self) -> int: ...

    @srtt.setter
    def srtt(self, arg: int, /) -> None: ...

    @property
    def mdev(self) -> int: ...

    @mdev.setter
    def mdev(self, arg: int, /) -> None: ...

    @property
    def min_rtt(self) -> int: ...

    @min_rtt.setter
    def min_rtt(self, arg: int, /) -> None: ...

    @property
    def qwnd(self) -> int: ...

    @qwnd.setter
    def qwnd(self, arg: int, /) -> None: ...

    @property
    def qwnd_max(self) -> int: ...

    @qwnd_max.setter
    def qwnd_max(self, arg: int, /) -> None: ...

    @property
    def rate_hint(self) -> int: ...

    @rate_hint.setter
    def rate_hint(self, arg: int, /) -> None: ...

    @property
    def waiting(self) -> int: ...

    @waiting.setter
    def waiting(self, arg: int, /) -> None: ...

    @property
    def flows(self) -> list[FlowSignals]: ...

    @flows.setter
    def flows(self, arg: Sequence[FlowSignals], /) -> None: ...

def metaroce_counters(host: Host) -> MetaRoceCounters: ...

def metaroce_configure(host: Host, qp: int, settings: MetaRoceSettings) -> None:
    """
    Gives one connection settings of its own. Its source ports and `baseline` stay.
    """

def metaroce_signals(host: Host, qp: int) -> Signals | None: ...

def metaroce_set_windows(host: Host, qp: int, windows: Sequence[int]) -> None:
    """FWND for each flow from 0. Only the baseline has them."""

class Element(enum.IntEnum):
    float64 = 0

    float32 = 1

    float16 = 2

    bfloat16 = 3

    int8 = 4

    int16 = 5

    int32 = 6

    int64 = 7

    uint8 = 8

    uint16 = 9

    uint32 = 10

    uint64 = 11

    boolean = 12

class Op(enum.IntEnum):
    sum = 0

    avg = 1

    premul_sum = 2

    prod = 3

    min = 4

    max = 5

    band = 6

    bor = 7

    bxor = 8

class Cause(enum.Enum):
    mismatch = 0

    lost = 1

    left = 2

    aborted = 3

    flooded = 4

    damaged = 5

    irreplaceable = 6

    changed = 7

    miscomputed = 8

    diverged = 9

    garbled = 10

class Verify(enum.Enum):
    none = 0

    transfers = 1

    arithmetic = 2

class Reduction:
    def __init__(self) -> None: ...

    @property
    def element(self) -> Element: ...

    @element.setter
    def element(self, arg: Element, /) -> None: ...

    @property
    def op(self) -> Op: ...

    @op.setter
    def op(self, arg: Op, /) -> None: ...

    @property
    def factor(self) -> float: ...

    @factor.setter
    def factor(self, arg: float, /) -> None: ...

    @property
    def ranks(self) -> int: ...

    @ranks.setter
    def ranks(self, arg: int, /) -> None: ...

class Geometry:
    def __init__(self) -> None: ...

    @property
    def lanes(self) -> int: ...

    @lanes.setter
    def lanes(self, arg: int, /) -> None: ...

    @property
    def slice(self) -> int: ...

    @slice.setter
    def slice(self, arg: int, /) -> None: ...

    @property
    def size(self) -> int: ...

class GroupPeer:
    def __init__(self) -> None: ...

    @property
    def qp(self) -> int: ...

    @qp.setter
    def qp(self, arg: int, /) -> None: ...

    @property
    def key(self) -> int: ...

    @key.setter
    def key(self, arg: int, /) -> None: ...

    @property
    def peer_key(self) -> int: ...

    @peer_key.setter
    def peer_key(self, arg: int, /) -> None: ...

class LinkCounts:
    def __init__(self) -> None: ...

    @property
    def damaged(self) -> int: ...

    @damaged.setter
    def damaged(self, arg: int, /) -> None: ...

    @property
    def resent(self) -> int: ...

    @resent.setter
    def resent(self, arg: int, /) -> None: ...

class Trailer:
    def __init__(self) -> None: ...

    @property
    def sequence(self) -> int: ...

    @sequence.setter
    def sequence(self, arg: int, /) -> None: ...

    @property
    def signature(self) -> list[int]: ...

    @signature.setter
    def signature(self, arg: Sequence[int], /) -> None: ...

    @property
    def total(self) -> int: ...

    @total.setter
    def total(self, arg: int, /) -> None: ...

class GroupFailure:
    def __init__(self) -> None: ...

    @property
    def cause(self) -> Cause: ...

    @cause.setter
    def cause(self, arg: Cause, /) -> None: ...

    @property
    def rank(self) -> int: ...

    @rank.setter
    def rank(self, arg: int, /) -> None: ...

    @property
    def other(self) -> int: ...

    @other.setter
    def other(self, arg: int, /) -> None: ...

    @property
    def witness(self) -> int: ...

    @witness.setter
    def witness(self, arg: int, /) -> None: ...

    @property
    def theirs(self) -> Trailer: ...

    @theirs.setter
    def theirs(self, arg: Trailer, /) -> None: ...

    @property
    def ours(self) -> Trailer: ...

    @ours.setter
    def ours(self, arg: Trailer, /) -> None: ...

def element_size(element: Element) -> int: ...

def digest(buffer: Buffer, start: int, end: int) -> int:
    """From 256 bytes on, it is XXH3's."""

def digests(data: bytes) -> dict[str, int]:
    """By each method that this processor can run."""

class Plan:
    def __init__(self, entries: bytes, operands: bytes, ranks: int, parts: int, scratch: int) -> None: ...

class Group:
    def __init__(self, host: Host, rank: int, geometry: Geometry, verify: Verify, peers: Sequence[GroupPeer], staging: tuple[Buffer | None, ...], pulse: int, token: object) -> None:
        """`token` is reported when the group stops."""

    def start(self, plan: Plan, reduction: Reduction, signature: Sequence[int], shared_output: bool, inputs: tuple[Buffer, ...], outputs: tuple[Buffer, ...], blocks: Sequence[int], input_sizes: Sequence[int], output_sizes: Sequence[int], token: object) -> None: ...

    def transfer(self, sending: bool, buffer: object, element: Element, peer: int, tag: int, token: object, label: int) -> None: ...

    def leave(self, token: object) -> None: ...

    def close(self) -> None: ...

    def counts(self) -> list[LinkCounts]: ...

    def miscompute(self, bit: int, count: int = 1, skip: int = 0, seed: int = 0, in_audits: bool = False) -> None:
        """For tests: flips that bit in one element of a reduction's result."""

    def abort(self) -> None: ...

    def failure(self) -> GroupFailure | None: ...

    def awaited(self) -> list[int]: ...

class Datagram:
    def __init__(self) -> None: ...

    @property
    def source(self) -> int: ...

    @source.setter
    def source(self, arg: int, /) -> None: ...

    @property
    def destination(self) -> int: ...

    @destination.setter
    def destination(self, arg: int, /) -> None: ...

    @property
    def port(self) -> int: ...

    @port.setter
    def port(self, arg: int, /) -> None: ...

    @property
    def source_port(self) -> int: ...

    @source_port.setter
    def source_port(self, arg: int, /) -> None: ...

    @property
    def traffic_class(self) -> TrafficClass: ...

    @traffic_class.setter
    def traffic_class(self, arg: TrafficClass, /) -> None: ...

    @property
    def congested(self) -> bool: ...

    @congested.setter
    def congested(self, arg: bool, /) -> None: ...

    @property
    def untrimmed_length(self) -> int: ...

    @untrimmed_length.setter
    def untrimmed_length(self, arg: int, /) -> None: ...

    @property
    def data(self) -> bytes: ...

    @data.setter
    def data(self, arg: bytes, /) -> None: ...

class ManualDriver(Host):
    def __init__(self, settings: MrcSettings | MetaRoceSettings | RoceSettings, node: int, seed: int) -> None: ...

    @property
    def now(self) -> int: ...

    @now.setter
    def now(self, arg: int, /) -> None: ...

    @property
    def deadline(self) -> int: ...

    @property
    def control_ports(self) -> int: ...

    @property
    def data_ports(self) -> int: ...

    def expire(self) -> None: ...

    def pull_control(self, port: int, limit: int) -> list[Datagram]: ...

    def pull_data(self, port: int, limit: int) -> list[Datagram]: ...

    def receive(self, datagram: Datagram) -> None: ...

    def reencode(self, datagram: Datagram) -> bytes | None:
        """
        Parses the datagram and writes it out again. None if it would be dropped.
        """

    def set_address(self, node: int, packed: bytes) -> None: ...

    def report_backlog(self, size: int) -> None: ...

class Recorder:
    def __init__(self, snap_length: int, epoch: int, limit: int) -> None: ...

    def write_to(self, descriptor: int) -> int:
        """Returns 0 or an errno."""

    def stop(self) -> None: ...

    @property
    def left_out(self) -> int: ...

    @property
    def whole_bytes(self) -> int: ...

class DeviceSettings:
    def __init__(self) -> None: ...

    @property
    def engines(self) -> int: ...

    @engines.setter
    def engines(self, arg: int, /) -> None: ...

    @property
    def write_nanos(self) -> float: ...

    @write_nanos.setter
    def write_nanos(self, arg: float, /) -> None: ...

    @property
    def doorbell_nanos(self) -> float: ...

    @doorbell_nanos.setter
    def doorbell_nanos(self, arg: float, /) -> None: ...

    @property
    def nanos_per_byte(self) -> float: ...

    @nanos_per_byte.setter
    def nanos_per_byte(self, arg: float, /) -> None: ...

class GroupSettings:
    def __init__(self) -> None: ...

    @property
    def device(self) -> DeviceSettings: ...

    @device.setter
    def device(self, arg: DeviceSettings, /) -> None: ...

    @property
    def slice(self) -> int: ...

    @slice.setter
    def slice(self, arg: int, /) -> None: ...

    @property
    def hosts_per_server(self) -> int: ...

    @hosts_per_server.setter
    def hosts_per_server(self, arg: int, /) -> None: ...

    @property
    def scale_up_expansion(self) -> float: ...

    @scale_up_expansion.setter
    def scale_up_expansion(self, arg: float, /) -> None: ...

class SimGroups:
    def add(self, hosts: Sequence[int], pairs: Sequence[int], priority: int) -> int: ...

    def start(self, group: int, rank: int, plan: Plan, block_size: int, id: int) -> None: ...

    def transfer(self, group: int, rank: int, peer: int, sending: bool, size: int, id: int) -> None: ...

    def close(self, group: int) -> None: ...

    def take_finished(self) -> list[tuple[int, int]]:
        """The id of each call, and the time."""

    def take_broken(self) -> list[tuple[int, int, int]]:
        """Each group, a host, and the one that it has lost."""

    def sent(self) -> tuple[int, int]:
        """Data packets, and how many of them were retransmissions."""

class Routing(enum.Enum):
    ecmp = 0

    adaptive = 1

    flowlet = 2

    structured = 3

    srv6 = 4

class PacketKind(enum.Enum):
    any = 0

    data = 1

    last = 2

    sack = 3

    ack = 4

    nack = 5

class QueueClass:
    def __init__(self) -> None: ...

    @property
    def priority(self) -> int: ...

    @priority.setter
    def priority(self, arg: int, /) -> None: ...

    @property
    def weight(self) -> int: ...

    @weight.setter
    def weight(self, arg: int, /) -> None: ...

    @property
    def lossless(self) -> bool: ...

    @lossless.setter
    def lossless(self, arg: bool, /) -> None: ...

class SwitchSettings:
    def __init__(self) -> None: ...

    @property
    def classes(self) -> list[QueueClass]: ...

    @classes.setter
    def classes(self, arg: Sequence[QueueClass], /) -> None: ...

    @property
    def shared_buffer(self) -> int: ...

    @shared_buffer.setter
    def shared_buffer(self, arg: int, /) -> None: ...

    @property
    def alpha(self) -> float: ...

    @alpha.setter
    def alpha(self, arg: float, /) -> None: ...

    @property
    def ecn_probability(self) -> float: ...

    @ecn_probability.setter
    def ecn_probability(self, arg: float, /) -> None: ...

    @property
    def pause_above(self) -> int: ...

    @pause_above.setter
    def pause_above(self, arg: int, /) -> None: ...

    @property
    def resume_margin(self) -> int: ...

    @resume_margin.setter
    def resume_margin(self, arg: int, /) -> None: ...

    @property
    def trimmed_size(self) -> int: ...

    @trimmed_size.setter
    def trimmed_size(self, arg: int, /) -> None: ...

    @property
    def trim_either(self) -> bool: ...

    @trim_either.setter
    def trim_either(self, arg: bool, /) -> None: ...

class NicSettings:
    def __init__(self) -> None: ...

    @property
    def planes(self) -> int: ...

    @planes.setter
    def planes(self, arg: int, /) -> None: ...

    @property
    def framing(self) -> int: ...

    @framing.setter
    def framing(self, arg: int, /) -> None: ...

    @property
    def fixed_header(self) -> int: ...

    @fixed_header.setter
    def fixed_header(self, arg: int, /) -> None: ...

    @property
    def rails(self) -> int: ...

    @rails.setter
    def rails(self, arg: int, /) -> None: ...

    @property
    def full(self) -> bool: ...

    @full.setter
    def full(self, arg: bool, /) -> None: ...

    @property
    def engines(self) -> list[MrcSettings | MetaRoceSettings | RoceSettings]: ...

    @engines.setter
    def engines(self, arg: Sequence[MrcSettings | MetaRoceSettings | RoceSettings], /) -> None: ...

    @property
    def burst(self) -> int: ...

    @burst.setter
    def burst(self, arg: int, /) -> None: ...

PATH_STRIDE: int = 40507

def simulated_address(host: int, plane: int) -> bytes: ...

class Simulator:
    def __init__(self, arrays: object, switches: SwitchSettings, nics: NicSettings, routing: Routing, flowlet_gap: int, seed: int) -> None: ...

    def set_routes(self, table: object, tier: Annotated[NDArray[numpy.int8], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def add_flows(self, flows: object, setup: ConnectionSetup, queue_pairs: int) -> None: ...

    def add_groups(self, settings: GroupSettings) -> SimGroups: ...

    def signal(self, trigger: int) -> None: ...

    @property
    def awaits_calls(self) -> bool: ...

    @awaits_calls.setter
    def awaits_calls(self, arg: bool, /) -> None: ...

    def set_links(self, ports: Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)], loss: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], picos_per_byte: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], has_carrier: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def record_to(self, recorder: Recorder, locator: bytes, usids: Sequence[int]) -> None:
        """With no `usids`, packets get no outer header."""

    def lose_one(self, id: int, ports: Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)], kind: PacketKind, nth: int) -> None: ...

    def spare(self, id: int) -> None: ...

    def run(self, until: int, max_tasks: int) -> bool: ...

    def selector(self, source: int, destination: int, source_port: int) -> int:
        """Of a source route."""

    def take_reporting(self) -> list[int]: ...

    def abandon_flows(self) -> None: ...

    def blocked_by(self) -> list[tuple[int, int]]: ...

    @property
    def busy(self) -> bool: ...

    @property
    def now(self) -> int: ...

    @property
    def frames_in_use(self) -> int: ...

    @property
    def flows_finished(self) -> int: ...

    @property
    def packets_sent(self) -> int: ...

    @property
    def delivered_bytes(self) -> list[int]: ...

    def packets(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def sent_bytes(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def drops(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def trims(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def ecn_marks(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def pauses(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def deepest_queue(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def queued_bytes(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def started(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def finished(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def retransmits(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

    def statuses(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,))]: ...

class Mishap(enum.Enum):
    lose = 0

    delay = 1

    duplicate = 2

    corrupt = 3

class SimDriver(Host):
    def __init__(self, simulator: Simulator, host: int) -> None: ...

    @property
    def deadline(self) -> int: ...

    @property
    def connection_count(self) -> int: ...

    def add_mishap(self, kind: Mishap, start: int, end: int, source: int | None, planes: int, share: float, longest_delay: int, seed: int) -> int:
        """
        It befalls arriving datagrams. `planes` has a bit for each. Returns its number.
        """

    def struck(self, mishap: int) -> int:
        """How many datagrams it has struck."""

    def crash(self) -> None:
        """
        Replaces the engine without a word to any peer. What it held is reported as closed.
        """

    def set_tap(self, tap: object | None) -> None:
        """
        `tap` takes each datagram that arrives, and returns (delay, datagram) for each copy that
        the engine should get. What it raises comes out of `drain`.
        """

    def pause(self, duration: int) -> None:
        """The host neither reads, sends nor keeps time for so many nanoseconds."""

    def packets(self, port: int) -> tuple[int, int]:
        """Sent and received."""

    def report_backlog(self, size: int) -> None: ...

class Attachment:
    def __init__(self, address: bytes, port: int, first_source_port: int, source_ports: int, routes: Sequence[bytes]) -> None: ...

class PlaneSockets:
    def __init__(self) -> None: ...

    @property
    def local(self) -> Attachment: ...

    @local.setter
    def local(self, arg: Attachment, /) -> None: ...

    @property
    def receiver(self) -> int: ...

    @receiver.setter
    def receiver(self, arg: int, /) -> None: ...

    @property
    def senders(self) -> list[int]: ...

    @senders.setter
    def senders(self, arg: Sequence[int], /) -> None: ...

    @property
    def tunnel(self) -> int: ...

    @tunnel.setter
    def tunnel(self, arg: int, /) -> None: ...

    @property
    def receive_buffer(self) -> int: ...

    @receive_buffer.setter
    def receive_buffer(self, arg: int, /) -> None: ...

    @property
    def segmentation(self) -> bool: ...

    @segmentation.setter
    def segmentation(self, arg: bool, /) -> None: ...

class PlaneCounters:
    def __init__(self) -> None: ...

    @property
    def packets_sent(self) -> int: ...

    @packets_sent.setter
    def packets_sent(self, arg: int, /) -> None: ...

    @property
    def packets_received(self) -> int: ...

    @packets_received.setter
    def packets_received(self, arg: int, /) -> None: ...

    @property
    def send_errors(self) -> int: ...

    @send_errors.setter
    def send_errors(self, arg: int, /) -> None: ...

    @property
    def overflows(self) -> int: ...

    @overflows.setter
    def overflows(self, arg: int, /) -> None: ...

    @property
    def injected_drops(self) -> int: ...

    @injected_drops.setter
    def injected_drops(self, arg: int, /) -> None: ...

class FaultSettings:
    def __init__(self) -> None: ...

    @property
    def loss(self) -> float: ...

    @loss.setter
    def loss(self, arg: float, /) -> None: ...

    @property
    def reordering(self) -> float: ...

    @reordering.setter
    def reordering(self, arg: float, /) -> None: ...

    @property
    def duplication(self) -> float: ...

    @duplication.setter
    def duplication(self, arg: float, /) -> None: ...

    @property
    def corruption(self) -> float: ...

    @corruption.setter
    def corruption(self, arg: float, /) -> None: ...

    @property
    def reordering_delay(self) -> int: ...

    @reordering_delay.setter
    def reordering_delay(self, arg: int, /) -> None: ...

    @property
    def cut(self) -> int: ...

    @cut.setter
    def cut(self, arg: int, /) -> None: ...

    @property
    def seed(self) -> int: ...

    @seed.setter
    def seed(self, arg: int, /) -> None: ...

class UdpDriver(Host):
    def __init__(self, settings: MrcSettings | MetaRoceSettings | RoceSettings, seed: int, planes: Sequence[PlaneSockets], link_monitor: int, dscp: Sequence[int], burst: int) -> None: ...

    def add_peer(self, planes: Sequence[Attachment]) -> int: ...

    def remove_peer(self, node: int) -> None: ...

    def set_faults(self, faults: FaultSettings) -> None: ...

    def pace(self, bps: float, framing: int) -> None:
        """Holds each plane's data to that rate on the wire."""

    def record_to(self, recorder: Recorder) -> None: ...

    def counters(self, port: int) -> PlaneCounters: ...

    def wait(self, seen: int, timeout: int) -> None: ...

    def wait_for_unclaimed_events(self) -> bool: ...

    def close(self) -> None: ...
