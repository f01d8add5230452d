"""The profile names. The client and `--help` import them, so this module imports no library."""

from typing import Literal

Profile = Literal["drawings", "defects", "shapes"]
