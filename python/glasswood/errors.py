"""The exceptions that Glasswood raises. Files that cannot be read or written raise `OSError`."""

from typing import Any


class GlasswoodError(Exception):
    """The base of all the others."""


class ParameterError(GlasswoodError, ValueError):
    """A parameter is unknown, out of range or contradicts another."""


class DataError(GlasswoodError, ValueError):
    """Features, labels, weights or base margins cannot be used."""


class DataTypeError(DataError, TypeError):
    """The data is of a type that cannot be used."""


class MixedTextError(DataTypeError):
    """A column has both numbers and text."""

    text: object
    """All of it as a series of text, for models that parse it."""


class SchemaError(DataError):
    """The columns do not match those that the model was trained on."""


class ModelFileError(GlasswoodError, ValueError):
    """A model file is damaged, foreign or of a later version."""


class ExportError(GlasswoodError, ValueError):
    """Another engine cannot represent the model."""


class TooLargeError(GlasswoodError, ValueError, MemoryError):
    """The request passes a stated limit or needs more memory than there is."""


class ClusterError(GlasswoodError, RuntimeError):
    """A fit lost workers and cannot go on."""

    model: Any = None
    """For trees, the `Booster` of the last finished round, if there was one."""


class RefusedError(GlasswoodError, AttributeError):
    """A part of XGBoost's interface that has no counterpart here."""
