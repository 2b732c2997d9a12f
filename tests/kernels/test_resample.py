import numpy as np
import pytest

from faultwatch.kernels.cycle import fit_sinusoids, remove_spikes, repeat
from faultwatch.kernels.harmonics import fit_harmonics
from faultwatch.kernels.resample import decimate, resample

RNG = np.random.default_rng(1)


def naive_resample(samples, step, count):
    width = max(step, 1)
    taps = np.arange(-200, len(samples) + 200)
    offsets = (taps - step * np.arange(count)[:, None]) / width
    weights = np.where(abs(offsets) < 3, np.sinc(offsets) * np.sinc(offsets / 3), 0)
    return weights @ samples[taps.clip(0, len(samples) - 1)] / weights.sum(axis=1, keepdims=True)


def tone(rows, period, order=1):
    return np.cos(2 * np.pi * order * np.arange(rows) / period + 0.4)[:, None].astype(np.float32)


@pytest.mark.parametrize("period", [10, 16.67, 64, 333.33, 640])
def test_resample_equals_the_naive_sum(period):
    samples = RNG.normal(size=(int(period) + 1, 3)).astype(np.float32)
    np.testing.assert_allclose(
        resample(samples, period / 64, 64), naive_resample(samples, period / 64, 64), atol=0.01
    )


def test_resample_keeps_low_harmonics_and_stops_those_that_would_alias():
    inner = slice(4, 60)
    np.testing.assert_allclose(
        resample(tone(400, 400, 7), 6.25, 64)[inner], tone(64, 64, 7)[inner], atol=0.015
    )
    assert abs(resample(tone(400, 400, 63), 6.25, 64)[inner]).max() < 0.01


def test_decimate_gives_block_means_however_the_stream_is_cut():
    samples = RNG.normal(size=(1000, 6)).astype(np.float32)
    sums, cuts = np.zeros(6), [0, 1, 3, 250, 251, 777, 1000]
    parts = [decimate(samples[a:b], 7, sums, a % 7) for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    np.testing.assert_allclose(np.vstack(parts), samples[:994].reshape(-1, 7, 6).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("period", [10.2, 16, 333.33])
@pytest.mark.parametrize("start", [-700.0, 0.0, 3.0, 5000.0])
def test_repeat_continues_a_sinusoid_exactly(period, start):
    expected = np.cos(2 * np.pi * (start + np.arange(900)) / period + 0.4)[:, None]
    np.testing.assert_allclose(repeat(tone(int(period) + 3, period), period, start, 900), expected, atol=1e-4)


def test_fit_equals_least_squares_over_the_known_samples():
    samples = RNG.normal(size=(70, 2)).astype(np.float32)
    samples[10:30, 0] = samples[5:, 1] = np.nan
    rows = np.flatnonzero(np.isfinite(samples[:, 0]))
    basis = np.column_stack(
        [np.cos(2 * np.pi * rows / 80), -np.sin(2 * np.pi * rows / 80), np.ones(len(rows))]
    )
    real, imag, offset = np.linalg.lstsq(basis, samples[rows, 0])[0]
    phasors, offsets = fit_sinusoids(samples, 80.0)
    np.testing.assert_allclose([phasors[0], offsets[0]], [complex(real, imag), offset], atol=1e-6)
    assert np.isnan(phasors[1])


def test_a_lone_spike_is_removed_and_a_step_is_kept():
    clean = tone(80, 80)
    clean[50:] += 5
    spiked = clean.copy()
    spiked[20] = 1e9
    assert remove_spikes(spiked) == 0
    np.testing.assert_allclose(spiked, clean, atol=0.01)


def test_harmonic_fit_equals_least_squares():
    rows, values = np.arange(3, 60), RNG.normal(size=(3, 57))
    angles = np.outer(rows, [1, 3, 5]) * 0.08
    waves = np.column_stack([np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(57, 6), np.ones(57)])
    for ours, theirs in zip(
        fit_harmonics(rows, values, 0.08, 3), np.linalg.lstsq(waves, values.T)[:2], strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
