"""The Python client, for a server or for a local data directory.

With a server it needs only httpx, and Pillow once it is given an array.
"""

from shapeseek.client.batch_upload import Item, PartlyAddedError
from shapeseek.client.client import Client
from shapeseek.client.collection import Collection
from shapeseek.client.connection import ApiError
from shapeseek.client.forms import Example
from shapeseek.client.image_encoding import ImageSource
from shapeseek.client.inspection import FrameError, InspectionOperations
from shapeseek.client.jobs import Job, print_progress
from shapeseek.client.saved_search import SavedSearch
from shapeseek.client.search_results import Hits
from shapeseek.core.errors import ShapeSeekError

__all__ = [
    "ApiError",
    "Client",
    "Collection",
    "Example",
    "FrameError",
    "Hits",
    "ImageSource",
    "InspectionOperations",
    "Item",
    "Job",
    "PartlyAddedError",
    "SavedSearch",
    "ShapeSeekError",
    "print_progress",
]
