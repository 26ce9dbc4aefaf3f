"""pcap and pcapng files, through the decoder, the rules and each view of ``plait decode``."""

import contextlib
import gzip
import io
import json
import tempfile
from pathlib import Path

from scapy.layers.inet6 import IPv6, IPv6ExtHdrSegmentRouting
from scapy.layers.l2 import Dot1Q
from scapy.utils import wrpcap, wrpcapng

from plait import ConfigError
from plait.capture.decoder import Decoder
from plait.capture.files import open_capture
from plait.capture.mrc import RoceOp
from plait.cli.decode_view import print_json, print_text
from tests.capture import build
from tests.capture.build import A6, B6, ETHER, back, udp
from tests.fuzz.files import saved


def seeds():
    route = IPv6(src=A6, dst=B6) / IPv6ExtHdrSegmentRouting(addresses=[A6, B6])
    conversations = [
        [udp(build.write(), build.write(101)), back(build.sack()), back(build.nack())],
        [udp(build.data()), udp(build.data(6)), build.ack(3, status=1, max_fsn=7, sack=0b1110)],
        [udp(build.roce(RoceOp.SEND_FIRST, 256)), back(build.roce(RoceOp.ACK))],
        [Dot1Q() / route / udp(build.write(), source=A6, destination=B6)],
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture")
        for datagrams in conversations:
            frames = [ETHER / datagram for datagram in datagrams]
            for frame in frames:
                frame.time = 1_700_000_000
            for write in (wrpcap, wrpcapng):
                write(str(path), frames)
                yield path.read_bytes()
            # A packet with a wrong CRC meets no other rule, and a snap length hides the CRC.
            wrpcap(str(path), [_snapped(frame) for frame in frames])
            yield path.read_bytes()
        yield gzip.compress(path.read_bytes(), mtime=0)


def _snapped(frame):
    kept = type(frame)(bytes(frame)[:-2])
    kept.time, kept.wirelen = frame.time, len(frame)
    return kept


def run(data):
    with saved(data) as path, contextlib.suppress(ConfigError):
        with open_capture(path) as frames, contextlib.redirect_stdout(io.StringIO()) as shown:
            print_json(Decoder({}, check=True), frames, full=True)
        report = json.loads(shown.getvalue())
        assert len(report["decoded"]) == report["packets"]
        with open_capture(path) as frames, contextlib.redirect_stdout(io.StringIO()):
            decoder = Decoder({4791: None, 4000: "metaroce"}, check=True)
            print_text(decoder, frames, full=True, summary=False, check=True)
