"""The responses that the server sends and the client returns, typed as dictionaries."""

from shapeseek.replies.classification import Classified, Verdict
from shapeseek.replies.collections import CollectionView
from shapeseek.replies.images import ImageView, RegionView
from shapeseek.replies.search import Hit, Place, Summary, describe_confirmation
from shapeseek.replies.warnings import ResponseWarning

__all__ = [
    "Classified",
    "CollectionView",
    "Hit",
    "ImageView",
    "Place",
    "RegionView",
    "ResponseWarning",
    "Summary",
    "Verdict",
    "describe_confirmation",
]
