"""How the rivals are compiled.

Numba's cache notices a change only in a function's own file. After you edit a helper that other files call,
delete this folder's `__pycache__`.
"""

from numba import njit

# Without Python's check for division by zero, loops that divide can vectorise.
compiled = njit(fastmath=True, error_model="numpy", cache=True)
inlined = njit(fastmath=True, error_model="numpy", inline="always")
