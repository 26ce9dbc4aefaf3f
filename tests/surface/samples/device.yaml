version: 1
protocol: metaroce
device: {address: 127.0.0.2, port: 2767, qp: 0x22, psn: 0x050100}
tester: {address: 127.0.0.1, qp: 17}
mtu: 2048
tags: [0, 3]
unused_qp: 0x33
patience: 2s
retry_timeout: 50ms
region:
  key: 0x1000
  address: 0x8000
  size: 128KiB
  unused_key: 0x2000
  read_only_key: 0x3000
  write_only_key: 0x4000
lacks: [read_immediate, atomics]
commands:
  reset: [nicctl, reset]
  receive: [nicctl, recv, "{size}", "{tag}"]
  post: [nicctl, "{verb}", "{size}"]
  memory: [nicctl, dump, "{offset}", "{size}"]
  completions: [nicctl, completions]
  timeout: 5s
