# A training job for `plait sim`: how long a step takes, and how much of it the GPUs wait.
# Every packet is simulated, so start small: 7B parameters on 64 GPUs take minutes.
# For a chart of each rank's time, add --report FILE.html.
version: 1

accelerator: h100         # or b200, or mtia300

fabric:
  hosts: 16               # GPUs. The accelerator decides their NICs, and how many share a server
  rails: optimised        # or none

protocol: mrc             # or metaroce, or roce

traffic:
  model: language
  parameters: 50M
  sequence: 2048          # tokens
  micro_batch: 4
  micro_batches: 2        # in a step
  tensor: 2               # degrees of parallelism. Data parallelism takes what is left
  pipeline: 1
  steps: 2
  # stragglers: {hosts: 5, slowdown: 1.2}

# faults: {kind: loss, nic: 3, rate: 1%}
