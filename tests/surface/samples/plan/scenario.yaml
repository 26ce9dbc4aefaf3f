# plait sim scenario.yaml
#
# The graph is today's, link for link. Otherwise:
# - A host is one NIC. A server's NICs are joined by a scale-up link of the default speed.
# - Every link has the delay of the mean length, 3.0 m. Switch latency is assumed.
# - InfiniBand is not modelled. RoCE with no congestion control stands in for it: PFC for its
#   credits, and hashed queue pairs for its adaptive routing, which would do better.
# - The traffic is an example, and is compute traffic alone.
version: 1
protocol: roce
fabric:
  hosts: 2
  hosts_per_server: 2
  rails: none
  planes: 1
  nic_speed: 100G
  tiers: 1
  hosts_per_leaf: 2
  delay: 15ns
  switch_latency: 1000ns
switches:
  ecn: off
transport:
  queue_pairs: 1
  roce:
    dcqcn: off
traffic:
  pattern: permutation
  size: 1MB
