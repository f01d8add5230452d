"""The seed corpus of the fuzz tests: a valid file in each supported format."""

import base64
import json

import numpy as np
from PIL import ExifTags, Image

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.images import draw_block, encode_image, encode_pages
from tests.importers.file_trees import create_tar, create_zip
from tests.importers.test_formats import GRANT, VOC

DEFECT_IMAGE = generate_defect("pit", 1, 64)[0]
MASK = draw_block(10, 20)
DRAWING = generate_drawing("truss", 1, 96, 1)
_RGB_IMAGE = np.dstack([DEFECT_IMAGE, DEFECT_IMAGE.T, 255 - DEFECT_IMAGE])
_CLASS_INDEX_MASK = MASK // 255 + 2 * (draw_block(9, 9, top=30) // 255)
_ROTATED_EXIF = Image.Exif()
_ROTATED_EXIF[ExifTags.Base.Orientation] = 6

IMAGES = {
    "gray.png": encode_png(DEFECT_IMAGE),
    "1-bit.png": encode_image(Image.fromarray(DRAWING).convert("1"), "PNG"),
    "palette.png": encode_image(Image.fromarray(_RGB_IMAGE).quantize(8), "PNG", transparency=0),
    "alpha.png": encode_png(np.dstack([_RGB_IMAGE, MASK])),
    "16-bit.png": encode_png(DEFECT_IMAGE.astype(np.uint16) * 200),
    "rotated.jpg": encode_image(_RGB_IMAGE, "JPEG", exif=_ROTATED_EXIF),
    "progressive.jpg": encode_image(DEFECT_IMAGE, "JPEG", progressive=True),
    "fax.tif": encode_pages(DRAWING, DRAWING.T),
    "lzw.tif": encode_image(_RGB_IMAGE, "TIFF", compression="tiff_lzw", dpi=(200, 100)),
    "float.tif": encode_image(DEFECT_IMAGE.astype(np.float32), "TIFF"),
    "plain.bmp": encode_image(DRAWING, "BMP"),
    "frames.gif": encode_image(
        DRAWING, "GIF", save_all=True, append_images=[Image.fromarray(DRAWING.T)]
    ),
    "lossy.webp": encode_image(_RGB_IMAGE, "WEBP"),
    "plain.pgm": encode_image(DEFECT_IMAGE, "PPM"),
    "plain.jp2": encode_image(DEFECT_IMAGE, "JPEG2000"),
    "scan.pdf": encode_image(
        Image.fromarray(DRAWING).convert("1"),
        "PDF",
        resolution=300,
        creationDate=None,
        modDate=None,
    ),
}
MASKS = {
    "plain.png": encode_png(MASK),
    "classes.png": encode_png(_CLASS_INDEX_MASK),
    "palette.png": encode_image(
        Image.fromarray(_CLASS_INDEX_MASK * 90).convert("RGB").quantize(3), "PNG"
    ),
    "alpha.png": encode_png(np.dstack([_RGB_IMAGE, MASK])),
    "32-bit.tif": encode_image(_CLASS_INDEX_MASK.astype(np.int32) * 300, "TIFF"),
    "float.tif": encode_image(MASK.astype(np.float32), "TIFF"),
    "lossy.jpg": encode_image(MASK, "JPEG"),
    "plain.bmp": encode_image(MASK, "BMP"),
}

_MANIFEST_CSV = """file,mask,label,document,date,width,class,pages,metadata
x.png,m.png,Größe,coil-7,2021-12-28,1.5,D2-95;H02J 7/00,1,"{""lot"": [1, 2]}"
y.png,,pit,US 8963494 B2,28 Dec 2021,1200,D5,,
"""
_LABELS_TSV = "Line 3\nFile\tLabel\tDate\tWidth\nx.png\tpit\t28.12.2021\t1,5"
_MANIFEST_ROWS = [
    {"file": "x.png", "mask": "m.png", "pages": [1], "date": "20211228", "metadata": {"w": 2}},
    {"file": "y.png", "id": 7},
]
MANIFESTS = {
    "manifest.csv": _MANIFEST_CSV.encode(),
    "labels.tsv": _LABELS_TSV.encode("utf-16"),
    "metadata.jsonl": "\n".join(json.dumps(row) for row in _MANIFEST_ROWS).encode(),
    "documents.csv": b"patent;family;filed\ncoil-7;7;44558\ncoil-7;8;2021-12-28T10:00:00+01:00",
}

_POLYGON = [5, 5, 25, 5, 25, 15, 5, 15]
_SEGMENTATIONS = [
    [_POLYGON],
    [],
    {"size": [64, 64], "counts": [325, 10, 54, 10, 3697]},
    {"size": [64, 64], "counts": "U::f10ka3"},
]
_COCO = {
    "images": [{"id": 7, "file_name": "x.png", "width": 64, "height": 64}],
    "categories": [{"id": 1, "name": "pit"}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "bbox": [5, 5, 20, 10], "segmentation": segmentation}
        for segmentation in _SEGMENTATIONS
    ],
}
_LABELME_SHAPE = {"label": "pit", "points": [[25, 15], [5, 5]]}
_LABELME_MASK = base64.b64encode(encode_png(MASK[:9, :9])).decode()
_LABELME = {
    "imagePath": "x.png",
    "imageWidth": 64,
    "imageHeight": 64,
    "shapes": [
        _LABELME_SHAPE | {"shape_type": "rectangle", "group_id": 1},
        _LABELME_SHAPE | {"shape_type": "circle", "group_id": 1},
        _LABELME_SHAPE | {"shape_type": "line", "group_id": None},
        _LABELME_SHAPE | {"shape_type": "mask", "group_id": None, "mask": _LABELME_MASK},
    ],
}
ANNOTATIONS = {
    "coco.json": json.dumps(_COCO).encode(),
    "x.json": json.dumps(_LABELME).encode(),
    "x.xml": VOC.encode(),
    "x.txt": b"0 0.3 0.2 0.3 0.1\n1 0.1 0.1 0.4 0.1 0.4 0.3\n",
    "data.yaml": b"path: ..\nnames:\n  0: pit\n  1: 'crack'\n",
    "grant.xml": GRANT.replace("S-D00001.TIF", "x.png").encode(),
}

# The images and the mask that MANIFESTS and ANNOTATIONS name.
REFERENCED_FILES = {
    "x.png": encode_png(DEFECT_IMAGE),
    "y.png": encode_png(DEFECT_IMAGE.T),
    "m.png": encode_png(MASK),
}
_ARCHIVE_ENTRIES = {"manifest.csv": "file,label\na.png,pit", "a.png": MASK}
ARCHIVES = {
    "flat.zip": create_zip(_ARCHIVE_ENTRIES),
    "nested.tgz": create_tar({"week/grant.zip": create_zip(_ARCHIVE_ENTRIES)}),
}

FORM_ANNOTATIONS = {
    "outlines": json.dumps(
        [{"box": [5, 5, 20, 10], "label": "a"}, {"polygon": [0, 0, 0.5, 0, 1, 1], "relative": True}]
    ).encode(),
    "polygon": json.dumps([_POLYGON, [[30, 30], [40.5, 30], [35, 50]]]).encode(),
    "rle": json.dumps(_SEGMENTATIONS[3]).encode(),
}
