"""Learning rules: the perceptron, and small multi-layer networks."""
