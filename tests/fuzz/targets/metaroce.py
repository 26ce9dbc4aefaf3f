"""Two live MetaRoCE engines, whose packets are altered on the way."""

from tests.fuzz import native

seeds, run = native.programs, native.engines("metaroce")
