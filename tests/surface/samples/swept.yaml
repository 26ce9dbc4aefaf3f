version: 1
fabric: {hosts: 4}
traffic: {pattern: incast, size: 20KB}
