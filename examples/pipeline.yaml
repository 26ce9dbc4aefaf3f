# A fabric given link by link, and flows that wait for each other.
fabric:
  speed: 100G
  links:
    - [0, left]
    - [1, left]
    - [2, right]
    - [3, right]
    - [left, right, 40G, 5us]
traffic:
  flows:
    - {name: a, from: 0, to: 2, size: 1MB}
    - {name: b, from: 1, to: 2, size: 1MB}
    - {name: sum, from: 2, to: 3, size: 1MB, after_arrival: [a, b], start: 10us}
    - {name: reply, from: 3, to: 0, size: 4KB, after: sum}
