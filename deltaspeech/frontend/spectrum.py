"""Band energies of overlapping frames, eight frames at a time.

Each SIMD lane holds one frame, from the samples to the filter bank, so the work stays in the
first-level cache and no frame's result depends on its neighbours or on its place in the signal.
A real FFT of size N is a complex one of size N/2 on z[n] = x[2n] + i x[2n+1], and then one pass
that separates the even and odd halves.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaspeech.runtime.jit import inline, kernel
from deltaspeech.runtime.lanes import NARROW as LANES
from deltaspeech.runtime.lanes import load_at as load
from deltaspeech.runtime.lanes import narrow as spread
from deltaspeech.runtime.lanes import sqrt, transpose
from deltaspeech.runtime.lanes import store_at as store

_POINT = 2 * LANES  # A complex point: the real parts of all lanes, then the imaginary parts.


class Analysis(NamedTuple):
    """The tables for one frame size and filter bank, in the order that the kernel takes them."""

    taper: np.ndarray  # (window,)
    hop: int
    preemphasis: float
    centring: float  # The share of its mean that a frame loses: 1 or 0
    exponent: int  # Of |X|: 2 for power, 1 for magnitude
    roots: np.ndarray  # (N, 2): the real and imaginary parts of exp(-2 pi i k / N)
    places: np.ndarray  # (N/2 + 1,): where the FFT leaves point k, in bit-reversed order
    bands: np.ndarray  # (filters, 2): each filter's first bin, and the bin after its last
    weights: np.ndarray  # Those bins' weights, filter after filter

    @classmethod
    def of(
        cls,
        taper: np.ndarray,
        hop: int,
        preemphasis: float,
        bank: np.ndarray,
        centring: float = 1.0,
        exponent: int = 2,
    ) -> Analysis:
        """`bank` is (filters, N/2 + 1), with no empty row; N is a power of two, at least 8."""
        half = bank.shape[1] - 1
        angles = -np.pi * np.arange(2 * half) / half
        order = np.zeros(1, np.int64)
        while len(order) < half:
            order = np.concatenate([2 * order, 2 * order + 1])
        bands = np.array([np.flatnonzero(row)[[0, -1]] + [0, 1] for row in bank])
        weights = np.concatenate([row[first:stop] for row, (first, stop) in zip(bank, bands)])
        return cls(
            taper.astype(np.float32),
            hop,
            float(preemphasis),
            float(centring),
            exponent,
            np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32),
            np.append(order, 0) * _POINT,
            bands,
            (weights / 2**exponent).astype(np.float32),  # `_power` leaves 4 |X|^2.
        )


def band_energies(samples: np.ndarray, analysis: Analysis, gain: float, floor: float) -> np.ndarray:
    """(T, filters + 1): each frame's filtered |X|^exponent, then its energy.

    A frame x may lose its mean, and its energy is then sum x[n]^2. Its spectrum is that of
    taper[n] (x[n] - k x[n-1]), with x[-1] = x[0]. Each value v comes out as max(gain v, floor).
    `samples` must hold at least one window.
    """
    n_frames = 1 + (len(samples) - len(analysis.taper)) // analysis.hop
    out = np.empty((n_frames, len(analysis.bands) + 1), np.float32)
    # The FFT's points, its power spectrum, eight frames' results, and the end of the signal.
    size = len(analysis.roots)
    scratch = np.empty(LANES * (3 * size + out.shape[1] + analysis.hop + 4), np.float32)
    samples = np.ascontiguousarray(samples, np.float32).view()
    samples.setflags(write=False)  # Writable or not, the caller's array needs one compilation.
    _band_energies(samples, *analysis, float(gain), float(floor), scratch, out)
    return out


@inline
def _condition(
    work: np.ndarray, taper: np.ndarray, preemphasis: float, centring: float, size: int
) -> Any:
    """Remove the mean, pre-emphasise, taper and pad with zeros. Returns the energy."""
    window, zero, k = len(taper), spread(0), spread(preemphasis)
    # Summed about the first sample, so that a constant frame is exactly silent.
    first, even, odd = load(work, 0), zero, zero
    for n in range(window % 2, window, 2):
        even = even + (load(work, n * LANES) - first)
        odd = odd + (load(work, (n + 1) * LANES) - first)
    mean = (first + (even + odd) * spread(1 / window)) * spread(centring)
    # Running sums that take turns, since each addition must wait for the one before it.
    previous, energy, second, third = first - mean, zero, zero, zero
    for n in range(window):
        x = load(work, n * LANES) - mean
        energy, second, third = second, third, energy + x * x
        store(work, n * LANES, (x - k * previous) * spread(taper[n]))
        previous = x
    for n in range(window, size):
        store(work, n * LANES, zero)
    return energy + second + third


@inline
def _fft(work: np.ndarray, roots: np.ndarray) -> None:
    """In-place complex FFT by decimation in frequency: radix 4, then 2 if a factor is left."""
    length, end, stride = len(roots) // 2, len(roots) * LANES, 2
    while length >= 4:
        gap = length // 4 * _POINT
        for j in range(length // 4):
            k = j * stride
            c1, s1 = spread(roots[k, 0]), spread(roots[k, 1])
            c2, s2 = spread(roots[2 * k, 0]), spread(roots[2 * k, 1])
            c3, s3 = spread(roots[3 * k, 0]), spread(roots[3 * k, 1])
            a = j * _POINT
            while a < end:
                b, c, d = a + gap, a + 2 * gap, a + 3 * gap
                ar, br, cr, dr = load(work, a), load(work, b), load(work, c), load(work, d)
                ai, bi = load(work, a + LANES), load(work, b + LANES)
                ci, di = load(work, c + LANES), load(work, d + LANES)
                pr, pi, qr, qi = ar + cr, ai + ci, br + dr, bi + di
                mr, mi, nr, ni = ar - cr, ai - ci, br - dr, bi - di
                store(work, a, pr + qr)
                store(work, a + LANES, pi + qi)
                re, im = pr - qr, pi - qi
                store(work, b, re * c2 - im * s2)
                store(work, b + LANES, re * s2 + im * c2)
                re, im = mr + ni, mi - nr
                store(work, c, re * c1 - im * s1)
                store(work, c + LANES, re * s1 + im * c1)
                re, im = mr - ni, mi + nr
                store(work, d, re * c3 - im * s3)
                store(work, d + LANES, re * s3 + im * c3)
                a += 4 * gap
        length, stride = length // 4, stride * 4
    if length == 2:
        for a in range(0, end, 2 * _POINT):
            for part in (a, a + LANES):
                left, right = load(work, part), load(work, part + _POINT)
                store(work, part, left + right)
                store(work, part + _POINT, left - right)


@inline
def _power(work: np.ndarray, roots: np.ndarray, places: np.ndarray, power: int) -> None:
    """Write 4 |X[k]|^2 for k = 0..N/2 at `power`.

    With E = Z[k] + Z[N/2 - k]* and O = -i (Z[k] - Z[N/2 - k]*), 2 X[k] = E + roots[k] O and
    2 X[N/2 - k]* = E - roots[k] O.
    """
    half = len(places) - 1
    for k in range(half // 2 + 1):
        a, b = places[k], places[half - k]
        ar, ai, br, bi = load(work, a), load(work, a + LANES), load(work, b), load(work, b + LANES)
        even_re, even_im, odd_re, odd_im = ar + br, ai - bi, ai + bi, br - ar
        c, s = spread(roots[k, 0]), spread(roots[k, 1])
        turned_re, turned_im = odd_re * c - odd_im * s, odd_re * s + odd_im * c
        re, im = even_re + turned_re, even_im + turned_im
        store(work, power + k * LANES, re * re + im * im)
        re, im = even_re - turned_re, even_im - turned_im
        store(work, power + (half - k) * LANES, re * re + im * im)


@kernel
def _band_energies(
    samples: np.ndarray,
    taper: np.ndarray,
    hop: int,
    preemphasis: float,
    centring: float,
    exponent: int,
    roots: np.ndarray,
    places: np.ndarray,
    bands: np.ndarray,
    weights: np.ndarray,
    gain: float,
    floor: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    work = scratch[-np.int64(scratch.ctypes.data) % 64 // 4 :]  # Start on a cache line.
    size, tiles = len(roots), (len(taper) + LANES - 1) // LANES
    power, results = size * LANES, 2 * size * LANES
    tail, extent = results + out.shape[1] * LANES, (LANES - 1) * hop + tiles * LANES
    for t in range(0, len(out), LANES):
        start = t * hop
        if start + extent <= len(samples):
            for tile in range(tiles):
                transpose(samples, start + tile * LANES, hop, work, tile * LANES * LANES)
        else:
            for n in range(extent):
                work[tail + n] = samples[min(start + n, len(samples) - 1)]
            for tile in range(tiles):
                transpose(work, tail + tile * LANES, hop, work, tile * LANES * LANES)
        energy = _condition(work, taper, preemphasis, centring, size)
        store(work, results + len(bands) * LANES, energy * spread(gain))
        _fft(work, roots)
        _power(work, roots, places, power)
        if exponent == 1:
            for at in range(power, power + len(places) * LANES, LANES):
                store(work, at, sqrt(load(work, at)))
        weight = np.uint64(0)  # Unsigned indices spare numba's test for negative ones.
        for band in range(len(bands)):
            total, other = spread(0), spread(0)
            for k in range(bands[band, 0], bands[band, 1]):
                term = load(work, power + k * LANES) * spread(weights[weight])
                total, other, weight = other, total + term, weight + np.uint64(1)
            store(work, results + band * LANES, (total + other) * spread(gain))
        for lane in range(min(LANES, len(out) - t)):
            for column in range(out.shape[1]):
                value = work[np.uint64(results + column * LANES + lane)]
                out[np.uint64(t + lane), column] = max(value, np.float32(floor))
