"""Fills numba's cache, the simulator's kernels beside the pipeline's."""

from concurrent.futures import ProcessPoolExecutor


def simulator():
    import numpy as np

    from faultwatch.models import simulation

    rng = np.random.default_rng(0)
    for _ in range(20):
        simulation.fault_cases(rng, simulation.TRAINING)


def pipeline():
    from faultwatch.agent.core.pipeline import warm_up
    from faultwatch.models.classifier import Classifier

    warm_up(Classifier())


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        for done in [pool.submit(simulator), pool.submit(pipeline)]:
            done.result()
