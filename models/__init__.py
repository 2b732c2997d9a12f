"""The classifier, its features, and the simulation and training behind it."""

import os

# ONNX Runtime reports home unless told not to before its first import. Every module that imports
# it lives in this package or imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
