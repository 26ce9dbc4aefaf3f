version: 1
parts:
  - name: S32
    kind: switch
    maker: Sample
    asic: One
    technology: ethernet
    cages: 32
    cage_speed: 800G
    cage_type: osfp
    ports: {800G: 32, 400G: 64, 200G: 128}
    buffer: 128MB
    rack_units: 1
    trimming: true
    telemetry: counters
    watts: 500
    price: [20000, 30000]
    source: made up
    date: 2026-01
  - name: N400
    kind: nic
    maker: Sample
    cages: 1
    ethernet: [400G, 2 x 200G]
    infiniband: 400G
    pcie: Gen5 x16
    gpudirect: true
    watts: 25
    price: 1500
    source: made up too
    date: 2026-01-31
