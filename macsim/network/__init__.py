"""Frozen data for real-valued models and integer networks, and the golden model."""

from macsim.network.activations import Function
from macsim.network.integer import IntegerNetwork, Layer
from macsim.network.model import Dense, Model, Source
from macsim.network.stages import ChannelStage, MacStage, Requantize, Stage, Thresholds

__all__ = [
    "ChannelStage",
    "Dense",
    "Function",
    "IntegerNetwork",
    "Layer",
    "MacStage",
    "Model",
    "Requantize",
    "Source",
    "Stage",
    "Thresholds",
]
