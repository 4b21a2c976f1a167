"""From a trained network to integers. An activation is its value × a scale, plus a zero point."""

import math
from dataclasses import replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.device.bank import IntegerBank
from codesearch.model.device.layers import (
    GRID,
    TOP,
    Hyperplanes,
    IntegerCurves,
    Layer,
    Prototypes,
    largest_weight,
)
from codesearch.training.device.inputs import REACH, DeviceInputs
from codesearch.training.device.network import DeviceNetwork
from codesearch.training.device.shapes import HINGES, L1, L2

_LEVEL = 127 / REACH  # bytes for a standard deviation
_HEADROOM = 1.25  # over the largest activation of the rows at hand
_FINE = 1e-7  # the step of what is hardly rounded
_UNCLIPPED = {8: 1.0, 4: 0.97}  # the share of a layer's weights, for so many bits
_LEAST_WEIGHT = 1e-6
_EXPONENT = 256 / math.log(2)  # `half_to` takes so many steps for a factor of e


def start_rounding(network: DeviceNetwork, n_bits: int) -> None:
    """From now on it learns with each value rounded about as `quantised` will round it."""
    parts, output = network.parts, network.parts[-1][:, :-1]
    output -= (output.max(axis=0) + output.min(axis=0)) / 2  # A softmax does not notice.
    steps, bounds = ([np.full(part.shape, one) for part in parts] for one in (_FINE, np.inf))
    steps[0][:], planes = 1 / _LEVEL, [(output, steps[-1][:, :-1], bounds[-1][:, :-1])]
    for kind, *own in zip(network.kinds, parts[1::2], steps[1::2], bounds[1::2], strict=False):
        if kind == L1:
            own[1][:] = 1 / _LEVEL
        elif kind != L2:
            planes.append((own[0], own[1], own[2]))
    for weights, step, bound in planes:
        bound[:] = max(np.quantile(abs(weights), _UNCLIPPED[n_bits]), _LEAST_WEIGHT)
        step[:] = bound / largest_weight(n_bits)
    network.steps, network.bounds = (
        np.concatenate([one.ravel() for one in own], dtype=np.float32) for own in (steps, bounds)
    )


def quantised(
    network: DeviceNetwork, inputs: DeviceInputs, curves: IntegerCurves, places: Array, n_bits: int
) -> IntegerBank:
    """The activations of these rows set the scales. Its temperature is 1."""
    network.held()
    found, parts = network.activations(np.ascontiguousarray(places.T)), network.parts
    levels = (128 + np.rint(_LEVEL * parts[0][:-1])).astype(np.uint8)
    own, marks = np.split(levels, [curves.levels.size])
    curves = replace(curves, levels=own.reshape(curves.levels.shape), marks=marks)
    scale, zero, layers = 16 * _LEVEL, 2048.0, list[Layer]()
    for at, kind in enumerate(network.kinds):
        weights, terms = (one.astype(np.float64) for one in parts[1 + 2 * at : 3 + 2 * at])
        if kind in (L1, L2):
            layers.append(
                _prototypes(weights.T, np.exp(terms[:, 0]), 1 + (kind == L2), scale, zero)
            )
            scale, zero = TOP, 0
            continue
        top, new_zero, peak = TOP, 0, float(abs(found[at + 1]).max())
        if kind != HINGES:  # It may be negative, and the prototypes must fit its range too.
            top, new_zero, peak = GRID, 2048, max(peak, float(abs(parts[3 + 2 * at]).max()))
        gain = scale / _step(weights, n_bits)
        shift = max(0, math.ceil(math.log2(gain * _HEADROOM * max(peak, 1e-9) / (top - new_zero))))
        layer = _planes(
            weights, terms[:, 0] + (new_zero + 0.5) * 2**shift / gain, scale, zero, n_bits
        )
        layers.append(replace(layer, shift=shift, top=top))
        scale, zero = gain / 2**shift, new_zero
    output = _centred(network)
    layers.append(_planes(output[:, :-1], output[:, -1], scale, zero, n_bits))
    gap_gain, gap_shift = _gain_and_shift(256 * _EXPONENT * _step(output[:, :-1], n_bits) / scale)
    (bank := inputs.bank(curves, layers, gap_shift, int(gap_gain))).check()
    return bank


def tempered(bank: IntegerBank, inverse_temperature: float) -> IntegerBank:
    """With its log-odds multiplied so."""
    gain, shift = _gain_and_shift(inverse_temperature * bank.gap_gain / 2**bank.gap_shift)
    return replace(bank, gap_gain=int(gain), gap_shift=shift)


def log_odds(bank: IntegerBank, features: Array) -> Array:
    """Classes × rows, before they become bytes."""
    return bank.scores(features).T * (bank.gap_gain / 2**bank.gap_shift / 256 / _EXPONENT)


def _centred(network: DeviceNetwork) -> Array:
    """The output layer. A bias that all classes share changes nothing."""
    output = network.parts[-1].astype(np.float64)
    output[:, -1] -= output[:, -1].mean()
    return output


def _step(weights: Array, n_bits: int) -> float:
    return max(float(abs(weights).max()), _LEAST_WEIGHT) / largest_weight(n_bits)


def _planes(weights: Array, biases: Array, scale: float, zero: float, n_bits: int) -> Hyperplanes:
    whole = np.rint(weights / (step := _step(weights, n_bits)))
    room = 2**31 - 1 - (GRID if zero else TOP) * abs(whole).sum(axis=1)
    sums = np.clip(biases * scale / step - zero * whole.sum(axis=1), -room / 2, room / 2)
    shift = max(0, math.ceil(math.log2(max(abs(sums).max(), 1) / 32_767)))
    return Hyperplanes(
        whole.astype(np.int8), np.rint(sums / 2**shift).astype(np.int16), shift, 0, 0, n_bits
    )


def _prototypes(points: Array, gammas: Array, power: int, scale: float, zero: float) -> Prototypes:
    whole = np.rint((points * scale + zero) / 16).clip(0, 255).astype(np.uint8)
    gains, shift = _gain_and_shift(_EXPONENT * gammas / scale**power)
    return Prototypes(whole, gains.astype(np.uint8), power, max(0, shift - 8), min(shift, 8))


def _gain_and_shift(factors: Array | float) -> tuple[Array, int]:
    """Bytes that, shifted right, come nearest to these factors."""
    shift = int(np.clip(math.floor(math.log2(255 / max(np.max(factors), 1e-30))), 0, 31))
    return np.rint(np.multiply(factors, 2**shift)).clip(1, 255), shift
