"""Estimates of the resources and the clock rate that synthesis will report, without running it."""

from macsim.arch.area.estimate import Estimate, describe_area, estimate_area

__all__ = ["Estimate", "describe_area", "estimate_area"]
