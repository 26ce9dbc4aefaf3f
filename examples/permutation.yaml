# Every host sends to one other, over four planes.
# Compare with --protocol roce, whose flows each keep to one path and collide.
fabric:
  hosts: 128
  nic_speed: 400G
  planes: 4
  leaf_ports: 32
protocol: mrc
traffic:
  pattern: permutation
  size: 2MB
