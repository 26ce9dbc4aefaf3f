"""The rare branches of the engines that a schedule has reached, by their counters."""

_OF_CONNECTIONS = {
    "retransmits": "a packet that was resent",
    "timeouts": "a retransmission timeout",
    "duplicates_received": "a duplicate that was recognised",
    "retired_paths": "a path that was retired",
    "nacks": "a NACK",
}
_OF_ENGINES = {
    "corrupt": "a wrong CRC",
    "malformed": "a malformed packet",
    "stale": "a stale packet",
}
_OF_METAROCE = {
    "brnrs_sent": "a send that found no receive",
    "hrnrs_sent": "a receiver that was not ready at all",
    "failovers": "a flow that changed its plane",
}


def count_marks(cluster):
    def count(counters, names):
        cluster.marks.update({mark: getattr(counters, name) for name, mark in names.items()})

    restarted = {fault.host for fault in cluster.schedule.faults if fault.kind == "restart"}
    for host, endpoint in cluster.endpoints.items():
        stats = endpoint.stats()
        count(stats, _OF_ENGINES)
        if stats.metaroce:
            count(stats.metaroce, _OF_METAROCE)
        if host in restarted:
            cluster.marks["an old packet at a restarted host"] += stats.stale
        for connection in endpoint._station.reactor.connections.values():
            count(connection.stats(), _OF_CONNECTIONS)
    cluster.marks["a trimmed packet"] += int(cluster.network._world.simulator.trims().sum())
