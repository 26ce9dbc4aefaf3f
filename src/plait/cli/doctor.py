"""``plait doctor``: what this machine offers, and what to change for speed."""

import json

from plait.cli.flags import AsJson

PURPOSE = """Show interfaces, offloads, buffers and CPU, and what to change for speed.

It needs no root, changes nothing, and sends nothing beyond loopback.
"""


def doctor(as_json: AsJson = False) -> None:
    from plait.doctor.probe import examine
    from plait.doctor.summary import summarise

    summary = summarise(examine())
    if as_json:
        print(json.dumps(summary))
    else:
        from plait.cli.doctor_view import print_summary

        print_summary(summary)
