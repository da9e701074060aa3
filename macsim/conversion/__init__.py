"""From a real-valued model to an integer network: calibration, formats, and the checks of both."""

from macsim.conversion.comparison import Comparison, compare
from macsim.conversion.search import Conversion, convert
from macsim.conversion.steps import exact_neuron

__all__ = ["Comparison", "Conversion", "compare", "convert", "exact_neuron"]
