# Random arrivals on an oversubscribed fabric, beside bulk transfers of a lower priority.
fabric: {hosts: 64, hosts_per_leaf: 16, oversubscription: 2:1}
switches:
  classes:
    - {name: requests, priority: 1}
    - {name: bulk}
traffic:
  - pattern: poisson
    class: requests
    load: 30%
    duration: 300us
    cdf: [[1KB, 0%], [10KB, 60%], [100KB, 90%], [1MB, 100%]]
  - {pattern: permutation, class: bulk, hosts: 0-63/4, size: 2MB}
