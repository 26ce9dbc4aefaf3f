"""The parts of the surface, each as it is today."""

from plait import extras
from tests.surface import commands, files, outputs, python
from tools import testbed

SECTIONS = {
    "Python": python.packages,
    "PyTorch": python.backend,
    "commands": commands.commands,
    "environment": commands.environment,
    "files that users write": files.formats,
    "output": outputs.of_commands,
    "output of the lab": outputs.of_the_lab,
}


def out_of_reach(title):
    """Why this machine cannot examine a section, if it cannot."""
    if title == "PyTorch" and not extras.TORCH.installed():
        return "PyTorch is not installed"
    return testbed.unavailable() if title == "output of the lab" else None
