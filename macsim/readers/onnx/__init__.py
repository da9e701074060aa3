"""Models from ONNX files."""

from macsim.readers.onnx.graph import read_onnx

__all__ = ["read_onnx"]
