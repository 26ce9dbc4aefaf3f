"""For readers that take a path."""

import contextlib
import tempfile


@contextlib.contextmanager
def saved(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        yield file.name
