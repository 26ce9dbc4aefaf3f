# An all-to-all that outlives a flapping NIC port, a lossy link and the loss of a whole plane.
fabric: {hosts: 16, nic_speed: 400G, planes: 4, leaf_ports: 8}
traffic: {pattern: all_to_all, size: 1MB, at_a_time: 2}
faults:
  - {kind: flap, nic: 3, plane: 0, at: 20us, down: 30us, up: 50us, times: 3}
  - {kind: loss, nic: 5, plane: 1, rate: 1%}
  - {kind: fail, plane: 2, at: 100us}
  - {kind: repair, plane: 2, at: 300us}
sample_every: 10us
