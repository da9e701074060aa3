"""Frozen data for real-valued models and integer networks, and the golden model."""

from macsim.network.activations import Function
from macsim.network.integer import Approximation, IntegerNetwork, Layer, Stage
from macsim.network.layers import Conv, Dense, Pooling
from macsim.network.maps import Pool, Transpose
from macsim.network.model import Model, Source
from macsim.network.patches import Patches
from macsim.network.reductions import Argmax, Reduction, Softmax
from macsim.network.stages import ChannelStage, MacStage, Requantize, Table, Thresholds

__all__ = [
    "Approximation",
    "Argmax",
    "ChannelStage",
    "Conv",
    "Dense",
    "Function",
    "IntegerNetwork",
    "Layer",
    "MacStage",
    "Model",
    "Patches",
    "Pool",
    "Pooling",
    "Reduction",
    "Requantize",
    "Softmax",
    "Source",
    "Stage",
    "Table",
    "Thresholds",
    "Transpose",
]
