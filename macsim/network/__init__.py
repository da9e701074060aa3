"""Frozen data for real-valued models and integer networks, and the golden model."""

from macsim.network.activations import Function
from macsim.network.integer import Approximation, IntegerNetwork, Layer, Stage
from macsim.network.model import Dense, Model, Source
from macsim.network.reductions import Argmax, Reduction, Softmax
from macsim.network.stages import ChannelStage, MacStage, Requantize, Table, Thresholds

__all__ = [
    "Approximation",
    "Argmax",
    "ChannelStage",
    "Dense",
    "Function",
    "IntegerNetwork",
    "Layer",
    "MacStage",
    "Model",
    "Reduction",
    "Requantize",
    "Softmax",
    "Source",
    "Stage",
    "Table",
    "Thresholds",
]
