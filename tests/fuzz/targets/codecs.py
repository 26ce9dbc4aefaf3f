"""The core's codecs: MRC, RoCEv2 and MetaRoCE."""

from tests.fuzz import native


def seeds():
    for opcode in range(256):
        for is_metaroce in (0, 1):
            yield bytes([is_metaroce, 0, 0, opcode]) + bytes(99)


def run(data):
    native.fuzzers().codecs(data)
