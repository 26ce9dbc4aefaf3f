"""Collectives: algorithms, their compiler and verifier, and the communicator that runs them."""
