"""Raw mixed tables as codes and features, fitted on pooled rows without their window labels."""

from tidegauge.encoding.table import Encoding, fit_encoding

__all__ = ["Encoding", "fit_encoding"]
