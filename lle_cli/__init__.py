"""The host of lle: commands, streams, plugin discovery, network runtime and trainer."""

import os

__version__ = "0.2.0"

# ONNX Runtime and the Hugging Face client report their use unless these are set when they are
# imported. Every command, worker and method imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
