version: 1
name: Sample 100
flops: 100T
efficiency: 50%
memory_bandwidth: 2TB/s
price_per_hour: 1.5
nics: 2
nic_speed: 100G
pcie: 461G
hosts_per_server: 2
scale_up_speed: 1.6T
scale_up_efficiency: 90%
engines: 8
slice: 64KiB
launch: 2us
write_time: 300ns
doorbell: 600ns
reduce_bandwidth: 1TB/s
interference: 10%
sources: {flops: made up}
