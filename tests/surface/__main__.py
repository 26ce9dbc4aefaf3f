"""Records what has been added to the public surface, and never a removal."""

from tests.surface import record
from tests.surface.sections import SECTIONS, out_of_reach

found = {}
for title, examine in SECTIONS.items():
    if reason := out_of_reach(title):
        print(f"[{title}] is left as it is: {reason}")
    else:
        found[title] = examine()
print("\n".join(record.extend(found)) or "Nothing is new.")
