import numpy as np
import pytest
from pyts.image import RecurrencePlot

from faultwatch.kernels.recurrence import segments
from faultwatch.kernels.spectrum import amplitudes, dft_matrix
from faultwatch.models.features import plots

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(25, 20, 6), (9, 8, 22), (1, 2, 1)])
def test_plots_equal_the_definition_and_pyts(shape):
    sequences = RNG.normal(size=shape).astype(np.float32)
    steps, length, channels = shape
    ours = plots(sequences)
    for step, i, j, channel in np.ndindex(steps, length, length, min(channels, 2)):
        assert ours[step, i, j, channel] == abs(sequences[step, i, channel] - sequences[step, j, channel])
    theirs = RecurrencePlot().transform(sequences.transpose(0, 2, 1).reshape(-1, length))
    np.testing.assert_allclose(ours.transpose(0, 3, 1, 2).reshape(theirs.shape), theirs, atol=1e-6)


def test_segments_are_evenly_spread_from_the_first_point_to_the_last():
    signals = RNG.normal(size=(333, 6)).astype(np.float32)
    starts = np.floor(np.linspace(0, 313, 25) + 0.5).astype(int)
    np.testing.assert_array_equal(segments(signals, 25, 20, False), [signals[s : s + 20] for s in starts])


def test_an_anchored_plot_keeps_each_magnitude_in_its_first_row():
    signals = RNG.normal(size=(63, 3)).astype(np.float32)
    np.testing.assert_array_equal(plots(segments(signals, 9, 8, True))[:, 0, 1:].reshape(63, 3), abs(signals))


@pytest.mark.parametrize("points", [64, 333])
def test_spectrum_equals_a_zero_padded_fft(points):
    signals = RNG.normal(size=(points, 6)).astype(np.float32)
    padded = abs(np.fft.rfft(signals, 20 * points, axis=0))[:500] * 2 / points
    np.testing.assert_allclose(amplitudes(signals, dft_matrix(points, 25, 500)), padded, atol=1e-5)
