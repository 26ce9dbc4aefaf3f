"""A ``torch.distributed`` backend. Import this, then call ``init_process_group("plait")``."""

from plait import extras

extras.TORCH.require("plait.torch")

import torch.distributed as dist  # noqa: E402

from plait.torch.group import NAME, create_group  # noqa: E402

__all__ = ["register"]


def register() -> None:
    """Makes the backend known. Importing does it, and so does PyTorch itself from 2.14."""
    dist.Backend.register_backend(NAME, create_group, extended_api=True, devices=["cpu", "cuda"])


register()
