# 131,072 GPUs on two tiers of 512-port switches. It takes minutes and gigabytes.
fabric:
  hosts: 131072
  nic_speed: 800G
  planes: 8
  tiers: 2
  leaf_ports: 512
traffic:
  pattern: permutation
  size: 1MB
