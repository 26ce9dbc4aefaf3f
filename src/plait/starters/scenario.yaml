# A scenario for `plait sim`: a fabric, its traffic, and what goes wrong.
# To try another value without editing, add --protocol roce or --set traffic.size=8MB.
# For tables add --out DIR, and for charts --report FILE.html.
version: 1

fabric:                   # a Clos network. Only `hosts` is required
  hosts: 32               # each a GPU with its NIC
  nic_speed: 400G
  planes: 4               # each NIC is split evenly among them
  leaf_ports: 16
  # oversubscription: 2:1 # at a leaf
  # delay: 500ns          # of every link

protocol: mrc             # or metaroce, or roce

traffic:                  # one entry, or a list of them
  pattern: permutation    # each host sends to one other. Or incast, or all_to_all
  size: 2MB               # of each flow

faults:                   # remove these for a healthy network
  - {kind: fail, plane: 2, at: 20us}
  - {kind: repair, plane: 2, at: 60us}
  # - {kind: loss, nic: 5, plane: 1, rate: 1%}
  # - {kind: flap, nic: 3, plane: 0, at: 20us, down: 30us, up: 50us, times: 3}

seed: 1                   # decides every random value
# sample_every: 10us      # records time series
# until: 10ms             # stops the run then
