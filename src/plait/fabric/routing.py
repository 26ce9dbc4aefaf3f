"""Routes between hosts, and what they cost."""

from plait.fabric.tables import forwarding

__all__ = ["forwarding"]
