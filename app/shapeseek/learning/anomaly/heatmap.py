"""The anomaly map of a frame as a 16-bit image."""

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.learning.anomaly import outlines
from shapeseek.learning.anomaly.model import FrameScore
from shapeseek.learning.anomaly.preprocessing import PreparedFrame, resize_mask

_HEATMAP_SIDE = 256
_MAX_HEATMAP_VALUE = 65535


def render_heatmap(frame: PreparedFrame, score: FrameScore) -> Array:
    """uint16, over the whole frame, 256 pixels along its longer side. 0 where not inspected."""
    frame_shape = np.array(frame.frame_shape)
    shape = np.maximum(np.rint(frame_shape * _HEATMAP_SIDE / frame_shape.max()), 1).astype(int)
    cell_size = np.divide(frame.box.shape, frame.grid_shape)
    rows, columns = (
        ((np.arange(length) + 0.5) * frame_length / length - start) / cell_length
        for length, frame_length, start, cell_length in zip(
            shape, frame_shape, (frame.box.y, frame.box.x), cell_size, strict=True
        )
    )
    x, y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
    values = cv2.remap(
        score.anomaly_map, x - 0.5, y - 0.5, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    values = np.maximum(values, 0)
    if frame.inspected_mask is not None:
        inspected_mask = outlines.get_inspected_outline(frame).build_frame_mask(frame.frame_shape)
        values *= resize_mask(inspected_mask, values.shape)
    return quantize_scores(values)


def quantize_scores(scores: Array) -> Array:
    """A score s is stored as 65535 s / (s + 2), which is monotonic and never saturates."""
    heatmap: Array = np.rint(_MAX_HEATMAP_VALUE * scores / (scores + 2)).astype(np.uint16)
    return heatmap
