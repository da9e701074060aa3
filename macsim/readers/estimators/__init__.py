"""Fitted scikit-learn estimators and pipelines as real-valued models."""

from macsim.readers.estimators.reader import read_estimator

__all__ = ["read_estimator"]
