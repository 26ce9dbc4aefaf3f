# RoCEv2 under a 16-to-1 incast, with a bystander. Add --out DIR to get the time series, and
# --set transport.roce.dcqcn=off to see what PFC does alone.
fabric: {hosts: 32, leaf_ports: 16}
protocol: roce
transport:
  roce: {dcqcn: hpcc}
traffic:
  - {pattern: incast, hosts: 16-31, to: 0, size: 2MB}
  - flows:
      - {name: bystander, from: 16, to: 1, size: 2MB, start: 200us}
sample_every: 20us
