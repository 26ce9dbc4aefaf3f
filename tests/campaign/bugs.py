"""Bugs that the campaign must catch. `plant` puts each in a copy of the source."""

from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    path: str
    right: str
    wrong: str

    def planted_in(self, text):
        if (count := text.count(self.right)) != 1:
            raise LookupError(f"{self.path} has {self.right!r} {count} times, and not once")
        return text.replace(self.right, self.wrong)


BUGS = [
    Bug(
        "MRC: a duplicate is placed again",
        "core/engine/mrc/responder.cpp",
        "++duplicates_;",
        "++duplicates_; if (!hdr::has_immediate(packet.mrc.bth.opcode)) place(packet, psn);",
    ),
    Bug(
        "MRC: a duplicate delivers its immediate again",
        "core/engine/mrc/responder.cpp",
        "++duplicates_;",
        """++duplicates_;
        const auto* write = std::get_if<hdr::Write>(&packet.mrc.body);
        if (write && psn <= cack && hdr::has_immediate(packet.mrc.bth.opcode)) {
          qp_.engine.report({.kind = EventKind::immediate, .qp = qp_.qp(),
                             .value = write->immediate, .key = write->key});
        }""",
    ),
    Bug(
        "MRC: an immediate does not wait for its data",
        "core/engine/mrc/responder.cpp",
        "window_.advance([this](Sequence last_psn) { complete_message(last_psn); });",
        """window_.advance([](Sequence) {});
        if (hdr::ends_message(packet.mrc.bth.opcode)) complete_message(psn);""",
    ),
    Bug(
        "MRC: the timer is not set again",
        "core/engine/mrc/timers.cpp",
        "qp_.set_timer(std::min(next, verdict.next));",
        "",
    ),
    Bug(
        "MRC: idle time counts as the peer's silence",
        "core/engine/mrc/requester.cpp",
        "last_progress_ = last_turn_ = now;",
        "last_turn_ = now;",
    ),
    Bug(
        "MRC: the CRC of a full packet is not checked",
        "core/wire/icrc.cpp",
        "if (difference == 0) return true;",
        "if (difference == 0 || datagram.size() > 1000) return true;",
    ),
    Bug(
        "MetaRoCE: a duplicate beyond a hole is taken for new",
        "core/engine/metaroce/receiver.cpp",
        "window.contains(fsn) ||",
        "fsn <= window.cumulative() ||",
    ),
    Bug(
        "MetaRoCE: a read's immediate does not wait for its data",
        "core/engine/metaroce/inbox.cpp",
        "slot.responding = hdr::is_read(op);",
        "",
    ),
    Bug(
        "MetaRoCE: a packet from before a restart goes to the host's new connection",
        "core/engine/metaroce/engine.cpp",
        "if (!deliver(now, packet) && packet.is_data()) refuse_unknown_qp(packet);",
        """if (deliver(now, packet) || !packet.is_data()) return;
        refuse_unknown_qp(packet);
        for_each_connection([&](engine::Connection& other) {
          if (other.node() != packet.envelope.node || other.stats().packets_received > 0) return;
          static_cast<Connection&>(other).receiver.on_data(now, packet);
        });""",
    ),
    Bug(
        "executor: room in a ring is not given back",
        "core/engine/executor/mesh.cpp",
        "if (box.owed.room >= geometry_.slice) send_receipt(now, peer, lane);",
        "",
    ),
    Bug(
        "executor: bytes that came early stay in the ring",
        "core/engine/executor/inbox.cpp",
        "std::memcpy(to, ring_ + next_offset_, reach_);",
        "",
    ),
    Bug(
        "executor: a rank that waits sends no pulse",
        "core/engine/executor/executor.cpp",
        "team_.mesh.notify(now, peer, Notice::pulse, runner_.state());",
        "",
    ),
    Bug(
        "binding: a request that fails stays pinned",
        "core/bind/host.cpp",
        "return requests_.extract(event.id).mapped().token;",
        """if (event.status != Status::ok) return requests_.at(event.id).token;
        return requests_.extract(event.id).mapped().token;""",
    ),
    Bug(
        "transport: credits for immediates are not given back",
        "src/plait/transport/connection.py",
        "self._writer.add_credits(count)",
        "pass",
    ),
    Bug(
        "commit: a link's ring outlives its connection",
        "src/plait/commit/link.py",
        "\n            self._stream.close()",
        "",
    ),
    Bug(
        "commit: one prepared receiver is enough",
        "src/plait/commit/sending.py",
        "elif all(write.state in",
        "elif any(write.state in",
    ),
    Bug(
        "commit: a write in doubt is not repeated on a new connection",
        "src/plait/commit/sending.py",
        "if write.begun or not write.manifest:",
        "if not write.manifest:",
    ),
]
