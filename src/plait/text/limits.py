"""The limits on a file as such. `plait.fabric.limits` has those on what a file describes."""

LARGEST_FILE = 2**29
LONGEST_LINE = 2**20
"""Of a file that is read line by line."""
LONGEST_LOG_LINE = 2**24
"""A test tool may write all its JSON on one."""
LARGEST_YAML = 2**22
LARGEST_JSON = 2**26
DEEPEST = 32
"""Lists and mappings, one inside another."""
MOST_VALUES = 300_000
"""In a YAML file, once its aliases are expanded."""
