"""From the chains between a file's quantizers to an integer network with the same arithmetic."""

from macsim.readers.onnx.quantized.assembly import integer_network, scoring

__all__ = ["integer_network", "scoring"]
