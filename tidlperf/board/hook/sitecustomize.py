"""Python imports this at start-up, from the folder that the recorder put on PYTHONPATH. Any Python can parse it."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
_is_supported = sys.version_info[:2] >= (3, 8)
if _is_supported:
    __import__("_tidlperf_hook.importing").importing.install()

# From here on the application sees its own path, and its own sitecustomize if it has one.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _ours)
