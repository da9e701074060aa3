"""Conversion for unrolled hardware, where every signed digit of a weight costs an adder.

A copy of the model is pruned at a rising price for each logic cell, and retrained on the model's
own outputs. Its layers then become integers one by one, while those still to come make up for it.
"""
