"""Measuring runs between two endpoints, with every byte accounted for."""
