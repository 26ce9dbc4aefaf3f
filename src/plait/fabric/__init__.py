"""The port-level graph of a fabric, its builders, addresses and routes."""
