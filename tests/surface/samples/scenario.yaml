version: 1
seed: 7
protocol: metaroce
profile: spec
until: 1s
sample_every: 100us
accelerator: {base: accelerator.yaml, engines: 4}
fabric:
  hosts: 8
  planes: 2
  nic_speed: 200G
  fabric_speed: 100G
  tiers: 2
  leaf_ports: 8
  spine_ports: 8
  hosts_per_leaf: 4
  oversubscription: 2:1
  parallel_links: 1
  hosts_per_server: 2
  rails: optimised
  scale_up_speed: 1.6T
  delay: 500ns
  switch_latency: 300ns
switches:
  routing: adaptive
  reconverge_after: 50us
  flowlet_gap: 10us
  classes:
    - {name: training, priority: 1, weight: 3}
    - {name: storage, lossless: false}
  trimming: false
  shared_buffer: 16MiB
  alpha: 1/8
  ecn: true
  ecn_min: 40KB
  ecn_max: 160KB
  ecn_probability: 50%
  ecn_last_hop: false
transport:
  pmtu: 4096
  queue_pairs: 2
  entropies: 32
  give_up_after: 500ms
  mrc: {mpr: 4, max_immediates: 32, sack_threshold: 16KiB, timestamps: true}
  metaroce: {sack_mode: delayed, min_rto: 200us, lambda: 0.5}
  roce:
    g: 1/16
    cnp_interval: 50us
    retries: 5
    nics: {hosts: 0-3, min_rate: 1G}
traffic:
  - name: llm
    model: language
    hosts: 0-3
    class: training
    parameters: 200K
    precision: fp8
    layers: 2
    hidden: 64
    sequence: 64
    micro_batch: 2
    micro_batches: 2
    tensor: 2
    steps: 2
    jitter: 1%
    stragglers: {hosts: 1, slowdown: 1.5}
    checkpoint: {to: 7, every: 1, size: 10KB, class: storage}
  - {name: ring, collective: all_reduce, hosts: 4-7, size: 64KiB, algorithm: ring, repeat: 3}
  - {pattern: permutation, size: 10KB, start: 5us}
  - {pattern: incast, hosts: 0-6/2, to: 2, senders: 3, size: 20KiB}
  - {pattern: all_to_all, hosts: [5, 6], size: 3KB, at_a_time: 1}
  - {pattern: poisson, load: 10%, duration: 2us, cdf: [[1KB, 50%], [2KB, 100%]]}
  - class: storage
    flows:
      - {name: request, from: 0, to: 7, size: 100, start: 1us}
      - {name: reply, from: 7, to: 0, size: 50KB, after_arrival: request}
      - {name: thanks, from: 0, to: 7, size: 8, after: reply}
faults:
  - {kind: fail, link: [p0.leaf0, p0.spine0], at: 10us}
  - {kind: repair, link: [p0.leaf0, p0.spine0], at: 30us}
  - {kind: flap, nic: 5, plane: 1, at: 40us, down: 2us, up: 3us, times: 2}
  - {kind: reboot, switch: p1.spine1, at: 60us, duration: 10us}
  - {kind: slow, nic: 6, speed: 50%, duration: 20us}
  - {kind: loss, plane: 1, rate: 0.1%, at: 80us, duration: 20us}
  - {kind: black_hole, link: [p0.leaf1, p0.spine1], one_way: true, at: 1us, duration: 2us}
  - {kind: drop, nic: 4, packet: data, nth: 3}
