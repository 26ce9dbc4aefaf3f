from tests.report.conftest import plait
from tests.testbed.conftest import testbed

__all__ = ["plait", "testbed"]
