"""Amaranth components. Each is a `wiring.Component` that can be used in any design."""

from macsim.hdl.axi import AxiStream
from macsim.hdl.learning import LearningPerceptron
from macsim.hdl.learning_axi import AxiLearner
from macsim.hdl.mac import MacCell
from macsim.hdl.neuron import StepNeuron
from macsim.hdl.systolic import SystolicArray
from macsim.hdl.systolic_engine import SystolicEngine
from macsim.hdl.unrolled import UnrolledEngine, UnrolledLogic
from macsim.hdl.vector import VectorEngine
from macsim.hdl.verilog import to_verilog

__all__ = [
    "AxiLearner",
    "AxiStream",
    "LearningPerceptron",
    "MacCell",
    "StepNeuron",
    "SystolicArray",
    "SystolicEngine",
    "UnrolledEngine",
    "UnrolledLogic",
    "VectorEngine",
    "to_verilog",
]
