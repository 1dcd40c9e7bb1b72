"""What we are timed against: Numba loops, NumPy, textbook JAX and cvxpy.

Each loop plays one run in float64 and returns its regret. The loops take every shortcut that an expert would:
fast maths, loose solver tolerances, no random ties, no failure checks, no curves, and no work after a loss
of zero.
"""
