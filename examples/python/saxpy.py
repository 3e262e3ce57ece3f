"""Calls a kernel in libsaxpy.so. UNIBIN_DEVICE and UNIBIN_MODEL choose where and how it runs."""

import ctypes
import sys
from pathlib import Path

N = 1000
library = ctypes.CDLL(str(Path(__file__).resolve().with_name("libsaxpy.so")))
library.saxpy.argtypes = [ctypes.c_int64, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p]
library.saxpy.restype = ctypes.c_char_p

x = (ctypes.c_float * N)(*range(N))
y = (ctypes.c_float * N)(*[1] * N)
if error := library.saxpy(N, 2.5, x, y):
    sys.exit(f"error: {error.decode()}")
if list(y) != [2.5 * i + 1 for i in range(N)]:
    sys.exit("saxpy from Python: WRONG")
print("saxpy from Python: correct")
