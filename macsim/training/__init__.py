"""Learning: Rosenblatt's rule in any arithmetic, what the rows allow, and small networks.

Nothing is imported here, since scikit-learn, SciPy and Numba each take a while to start.
"""
