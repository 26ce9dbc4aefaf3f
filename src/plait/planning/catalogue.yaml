# The parts that the planner knows. docs/formats.md describes the keys.
# An entry's source and date stand for every figure in it, so a part may have several entries.
# A figure that is absent is unknown. Prices are US dollars; a switch's watts are without optics.
version: 1
parts:
  # Ethernet switches
  - {name: SN5600, kind: switch, maker: NVIDIA, asic: Spectrum-4, technology: ethernet,
     cages: 64, cage_speed: 800G, cage_type: osfp, ports: {800G: 64, 400G: 128, 200G: 256, 100G: 256},
     watts: 940, rack_units: 2, source: &manual "NVIDIA hardware manual, at second hand", date: 2026-12}
  - {name: SN5600, buffer: 158229504, source: &sonic "SONiC's profile: its largest pool", date: 2026-12}
  - {name: SN5600, price: [55250, 89445], source: &resellers "Naddod, LTT and Getitnew listings", date: 2026-10}
  - {name: SN5610, kind: switch, maker: NVIDIA, asic: Spectrum-4, technology: ethernet,
     cages: 64, cage_speed: 800G, cage_type: osfp, ports: {800G: 64},
     watts: 900, rack_units: 2, source: *manual, date: 2026-12}
  - {name: SN5640, kind: switch, maker: NVIDIA, asic: Spectrum-5, technology: ethernet,
     cages: 64, cage_speed: 800G, ports: {400G: 128, 200G: 256, 100G: 512}, source: *manual, date: 2026-12}
  - {name: SN5640, buffer: 136209408, source: *sonic, date: 2026-12}
  - {name: SN4700, kind: switch, maker: NVIDIA, asic: Spectrum-3, technology: ethernet,
     cages: 32, cage_speed: 400G, cage_type: qsfpdd, ports: {400G: 32},
     watts: 630, rack_units: 1, source: *manual, date: 2026-12}
  - {name: SN5600, trimming: true, source: &cumulus "Cumulus Linux 5.15 manual: Spectrum-4 and later", date: 2026-12}
  - {name: SN5610, trimming: true, source: *cumulus, date: 2026-12}
  - {name: SN5640, trimming: true, source: *cumulus, date: 2026-12}
  - {name: SN4700, trimming: false, source: *cumulus, date: 2026-12}
  - {name: SN5600, telemetry: &wjh What Just Happened, source: &unchecked "general knowledge, not checked", date: 2026-12}
  - {name: SN5610, telemetry: *wjh, source: *unchecked, date: 2026-12}
  - {name: SN5640, telemetry: *wjh, source: *unchecked, date: 2026-12}
  - {name: SN4700, telemetry: *wjh, source: *unchecked, date: 2026-12}
  - {name: DS5000, kind: switch, maker: Celestica, asic: Tomahawk 5, technology: ethernet,
     cages: 64, cage_speed: 800G, cage_type: osfp, ports: {800G: 64, 400G: 128, 200G: 256, 100G: 320},
     source: &tomahawk "Hedgehog's switch profiles and IP Infusion's page on Tomahawk 5", date: 2026-12}
  - {name: AIS800-64D, kind: switch, maker: Edgecore, asic: Tomahawk 5, technology: ethernet,
     cages: 64, cage_speed: 800G, cage_type: qsfpdd, ports: {800G: 64, 400G: 128, 200G: 256, 100G: 320},
     rack_units: 2, source: *tomahawk, date: 2026-12}
  - {name: S9321-64E, kind: switch, maker: UfiSpace, asic: Tomahawk 5, technology: ethernet,
     cages: 64, cage_speed: 800G, cage_type: qsfpdd, ports: {800G: 64},
     watts: 913, rack_units: 2, source: *tomahawk, date: 2026-12}
  - {name: 7060X6-64PE-B, kind: switch, maker: Arista, asic: Tomahawk 5 family, technology: ethernet,
     cages: 64, cage_speed: 800G, ports: {800G: 64, 400G: 128, 100G: 512}, buffer: 165335712,
     source: SONiC's profiles, date: 2026-12}
  - {name: N9364E-SG2, kind: switch, maker: Cisco, asic: Silicon One G200, technology: ethernet,
     cages: 64, cage_speed: 800G, ports: {800G: 64}, buffer: 256MB, rack_units: 2,
     source: "Cisco data sheet, at second hand", date: 2026-12}

  # InfiniBand switches
  - {name: QM9700, kind: switch, maker: NVIDIA, asic: Quantum-2, technology: infiniband,
     cages: 32, cage_speed: 800G, cage_type: osfp, ports: {400G: 64},
     watts: 747, rack_units: 1, source: *manual, date: 2026-12}
  - {name: QM9700, price: [30923, 53448], source: *resellers, date: 2026-10}
  - {name: Q3400-RA, kind: switch, maker: NVIDIA, asic: Quantum-X800, technology: infiniband,
     cages: 72, cage_speed: 1600G, cage_type: osfp, ports: {800G: 144},
     watts: 2900, rack_units: 4, source: *manual, date: 2026-12}
  - {name: Q3400-RA, price: 129999, source: *resellers, date: 2026-10}
  - {name: QM9700, telemetry: UFM, source: *unchecked, date: 2026-12}
  - {name: Q3400-RA, telemetry: UFM, source: *unchecked, date: 2026-12}

  # NICs. A mode is a number of ports and their speed.
  - {name: ConnectX-7, kind: nic, maker: NVIDIA, ethernet: [1 x 400G, 1 x 200G, 1 x 100G],
     infiniband: [1 x 400G, 1 x 200G], source: NVIDIA WinOF-2 25.7 manual, date: 2026-12}
  - {name: ConnectX-7, pcie: Gen5 x16, source: *unchecked, date: 2026-12}
  - {name: ConnectX-7, price: [1599, 1750], source: &nics Naddod and Gatewell listings, date: 2026-10}
  - {name: ConnectX-8, kind: nic, maker: NVIDIA, ethernet: [2 x 400G, 4 x 200G, 8 x 100G],
     infiniband: 1 x 800G, pcie: Gen6 x16, source: "Hot Chips 2025, at second hand: up to 8 ports", date: 2026-12}
  - {name: ConnectX-8, price: [1779, 2300], source: *nics, date: 2026-10}
  - {name: BlueField-3 B3220, kind: nic, maker: NVIDIA, ethernet: 2 x 200G,
     price: [4490, 5959], source: FiberMall and Naddod listings, date: 2026-10}
  - {name: BlueField-3 B3220, cages: 2, source: *unchecked, date: 2026-12}
  - {name: ConnectX-7, gpudirect: true, source: &direct "NVIDIA AI Enterprise 8.0 manual, for the family", date: 2026-12}
  - {name: ConnectX-8, gpudirect: true, source: *direct, date: 2026-12}
  - {name: BlueField-3 B3220, gpudirect: true, source: *direct, date: 2026-12}
  - {name: Pollara 400, kind: nic, maker: AMD, ethernet: [1 x 400G, 4 x 100G], pcie: Gen5 x16,
     source: "arXiv 2605.04333, at second hand", date: 2026-12}

  # Cables and modules. A cable's watts are for one end.
  - {name: copper, kind: medium, watts: 0.1, source: &linkx NVIDIA LinkX 100G-PAM4 guide, date: 2026-12}
  - {name: 800G SR module, kind: medium, watts: 17, source: &most "NVIDIA data sheet: the maximum", date: 2026-12}
  - {name: 800G SR module, price: [550, 1384], source: "listings, from compatible modules to NVIDIA's own", date: 2026-10}
  - {name: 400G SR module, kind: medium, watts: 9, source: *most, date: 2026-12}
  - {name: 800G DR module, kind: medium, watts: 16, source: *linkx, date: 2026-12}
  - {name: 800G FR module, kind: medium, watts: 16, source: "the highest of 12 to 16, at second hand", date: 2026-12}
  - {name: fibre, kind: medium, watts: 0, source: it is passive, date: 2026-12}
