"""Endpoints, connections and regions: RDMA verbs that read like sockets."""
