# A device for `plait conform examples/conform/device.yaml`. docs/formats.md explains every key.
version: 1
protocol: metaroce
device: {address: 127.0.0.2, qp: 0x22, psn: 0x050100}
tester: {address: 127.0.0.1, qp: 0x11, psn: 0xFFF8FFC0}  # CSN and MSN soon wrap
mtu: 4096
tags: [0, 1]
unused_qp: 0x33
retry_timeout: 50ms
region:
  key: 0x1000
  address: 0
  size: 128KiB
  unused_key: 0x2000
lacks: [read_immediate]

# Each is optional, and brings more requirements within reach.
# commands:
#   reset: [nicctl, reset]
#   receive: [nicctl, recv, "{size}", "{tag}"]
#   post: [nicctl, "{verb}", "{size}", "{tag}", "{immediate}", "{fence}", "{key}", "{address}"]
#   memory: [nicctl, dump, "{offset}", "{size}"]
#   completions: [nicctl, completions]
