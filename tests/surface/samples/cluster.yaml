version: 1
name: sample
workload: fine-tuning
gpus: 32
nodes: 8
gpus_per_node: 4
growth:
  - {name: spring, gpus: 48}
  - {nodes: 16}
transport: mrc
nics_per_node: 2
nic_speed: 400G
nic: N400
pcie: Gen5 x16
layout: rail-optimised
rails: 2
planes: 2
leaf: S32
spine: S32
uplink_speed: 200G
nics_per_leaf: 8
reserved_ports: 4
oversubscription: 2:1
traffic: separate
checkpoint: {size: 1TB, time: 1min, speed: 200G}
accelerator: accelerator.yaml
job: {model: language, parameters: 1B, tensor: 4}
racks:
  servers: 4
  switches: 8
  units: 42
  server_units: 6
  per_row: 10
  width: 800mm
  row_pitch: 3m
  most_cables: 500
  copper_reach: 2m
  aoc_reach: 20m
spares: 5%
catalogue: catalogue.yaml
parts:
  - {name: N400, price: 1400, source: a quote, date: 2026-02}
alternatives:
  Full: {oversubscription: 1:1}
  Huge: {nics_per_leaf: 1000}
first_server: node01
nos: sonic
mtu: 4400
