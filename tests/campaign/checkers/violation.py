class Violation(Exception):
    """Its kind is one of: wrong byte, completion, leak, hang, failure and commit."""

    def __init__(self, kind, text):
        super().__init__(f"{kind}: {text}")
