"""What must hold before the service may call itself ready."""

import errno
import fcntl
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

from faultwatch.agent.config import Config
from faultwatch.agent.errors import UsageError
from faultwatch.agent.service.connection import read_password, tls_context
from faultwatch.agent.service.logs import configure_logs, log

_SWITCH_S = 0.0002  # how long a background thread may keep the interpreter from the loop


def claim_state_dir(folder: Path) -> None:
    """Make it, and hold it until the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(f"another agent is using {folder}; give each its own state_dir") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # with a full disk, verdicts must still go out
            raise UsageError(f"state_dir {folder} cannot be used: {error.strerror}") from None


def mend_kernel_cache() -> None:
    """A power cut can leave numba's cache files empty, and numba then fails on every start."""
    chosen, package = os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).parents[2]
    for folder in [Path(chosen)] if chosen else [package / "kernels", package / "models"]:
        for path in folder.rglob("*.nb[ic]"):
            with suppress(OSError):
                if path.stat().st_size == 0:
                    path.unlink()


def serve(config: Config, model: Path | None) -> None:
    configure_logs()
    read_password(config.broker)
    tls_context(config.broker)
    claim_state_dir(config.state_dir)
    mend_kernel_cache()
    log.info("warming up", agent_id=config.agent_id)

    from faultwatch.agent.core.pipeline import warm_up
    from faultwatch.agent.service.service import Service
    from faultwatch.models.classifier import Classifier, ModelError

    try:
        classifier = Classifier(model, config.provider)
    except ModelError as error:
        raise UsageError(str(error)) from None
    warm_up(classifier)
    service = Service(config, classifier, model)
    if config.metrics.port:
        from faultwatch.agent.service.metrics import serve_metrics

        serve_metrics(config.metrics, service)
    gc.collect()
    gc.freeze()  # or a full collection would walk numba's objects in the middle of a fault
    sys.setswitchinterval(_SWITCH_S)
    service.run()
