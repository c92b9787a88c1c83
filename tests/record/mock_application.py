"""An application on mock_driver.cpp: python mock_application.py STATEMENTS"""

import ctypes
import sys
from ctypes import c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
for name in ("mock_allocate", "mock_kernel", "mock_end_capture", "mock_texture"):
    getattr(driver, name).restype = c_size_t
cubin = Path("cubin").read_bytes()
driver.mock_start(cubin, c_size_t(len(cubin)))
bodies = []


def floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


def allocate(size):
    return driver.mock_allocate(c_size_t(size))


@cache
def kernel(name):
    return c_void_p(driver.mock_kernel(name.encode(), (c_size_t * 4)(8, 8, 4, 4), 4))


def launch(name, y, x, n, start=0, attribute=0, texture_kind=None, block=64):
    """Every kernel adds one to x, from `start` on."""

    def body():
        floats(y + 4 * start, n)[:] = floats(x + 4 * start, n) + 1

    source = x if texture_kind is None else driver.mock_texture(texture_kind, c_size_t(x), c_size_t(4 * n))
    values = c_size_t(y), c_size_t(source), c_int(n), c_int(start)
    bodies.append(ctypes.CFUNCTYPE(None)(body))
    driver.mock_launch(
        kernel(name), -(-n // block), block, (c_void_p * 4)(*map(ctypes.addressof, values)), attribute, bodies[-1]
    )


def probe_finds(*spans):
    words = [0, *(word for start, end in spans for word in (~start, end))]
    driver.mock_probe((c_size_t * len(words))(*words), len(words))


def captured(*launched, into=None):
    driver.mock_begin_capture()
    launch(*launched)
    return c_void_p(driver.mock_end_capture(into))


run, edit = driver.mock_launch_graph, driver.mock_edit_graph
exec(sys.argv[1])
