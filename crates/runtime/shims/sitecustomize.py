"""Puts a skill's folders on the path, after the standard library, which a script called `inspect.py` would shadow."""

import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
packages = [index for index, folder in enumerate(sys.path) if folder.endswith("-packages")]
first = min(packages, default=len(sys.path))
skill = os.environ.get("SKILL_DIR")
sys.path[first:first] = [skill, os.path.join(skill, "scripts")] if skill else []

# The one that this stands in for, if there is one.
own = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = own
