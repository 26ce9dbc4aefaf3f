"""What a campaign has covered."""

from collections import Counter

from tests.campaign.schedule import FAULTS, PROFILES, PROTOCOLS, WORKLOADS, Schedule


class Summary:
    def __init__(self):
        self.kinds, self.planned, self.struck = Counter(), Counter(), Counter()
        self.marks, self.schedules_marked = Counter(), Counter()
        self.packets, self.failures = 0, []

    def add(self, report):
        schedule = Schedule(report.seed)
        self.kinds[schedule.workload, schedule.protocol, schedule.profile] += 1
        if report.problem:
            self.failures.append(report)
            return
        self.planned.update(fault.kind for fault in schedule.faults)
        self.struck.update(report.struck)
        self.marks += report.marks
        self.schedules_marked.update(list(+report.marks))
        self.packets += report.packets

    def __str__(self):
        columns = [(protocol, profile) for protocol in PROTOCOLS for profile in PROFILES]
        tables = [
            _table(
                ["Schedules", *map(" ".join, columns)],
                [[w, *(self.kinds[w, *column] for column in columns)] for w in WORKLOADS],
            ),
            _table(
                ["Faults", "planned", "struck"],
                [[kind, self.planned[kind], self.struck[kind]] for kind in FAULTS],
            ),
            _table(
                ["Reached", "schedules", "times"],
                [[mark, n, self.marks[mark]] for mark, n in self.schedules_marked.most_common()],
            ),
        ]
        total = f"{self.kinds.total():,} schedules, {self.packets:,} packets"
        return "\n\n".join([*tables, f"{total}, {len(self.failures):,} failed"])


def _table(header, rows):
    rows = [header, *([name, *(f"{n:,}" for n in numbers)] for name, *numbers in rows)]
    return "\n".join(f"{name:<40}" + "".join(f"{c:>15}" for c in cells) for name, *cells in rows)
