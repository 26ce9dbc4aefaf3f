# A cluster for `plait plan`. Only `gpus` is required: the plan explains whatever it chose.
# Add --compare for the usual alternatives, and --out DIR for the wiring list, bill and configs.
version: 1
name: cluster

# The work
workload: pre-training    # or fine-tuning, inference, mixed
gpus: 256
gpus_per_node: 8
gpus_in_18_months: 512    # growth to this size moves no cable

# The servers
transport: roce           # or infiniband, mrc, metaroce
nics_per_node: 8
nic_speed: 400G
pcie: Gen5 x16            # of a NIC's slot

# The fabric. By default the switches come from plait's catalogue
# layout: top-of-rack     # or rail-optimised, rail-only
# leaf_ports: 64          # for a generic switch; `leaf` names a model
# oversubscription: 2:1   # at a leaf

# Storage
traffic: separate         # on a network of its own. Or shared, vlan, vrf
checkpoint: {size: 2TB, time: 60s}
