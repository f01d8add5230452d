"""Plain uses of DINOv2-small and SigLIP2-base with PyTorch, as baselines.

`python -m benchmarks.peers DATASET` prints the wall and CPU seconds of indexing it with DINOv2.
"""

import io
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count

import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer

from benchmarks.datasets import load_dataset

_INPUT_SIZE = 224
_TEXT_TOKEN_COUNT = 64  # SigLIP2 was trained on text padded to this length
_CORE_COUNT = process_cpu_count() or 1


class EmbeddingPeer:
    """Search by cosine similarity over one embedding per image, held in memory."""

    name: str
    model_id: str
    image_mean: tuple[float, ...]
    image_std: tuple[float, ...]

    def __init__(self) -> None:
        self.model = AutoModel.from_pretrained(self.model_id).eval()
        self.embeddings = torch.empty(0)
        self.embed_pixels(torch.zeros(1, 3, _INPUT_SIZE, _INPUT_SIZE))  # warm-up

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map normalized pixels of shape (1, 3, 224, 224) to an embedding of shape (dimension,)."""
        raise NotImplementedError

    def embed_image(self, image_bytes: bytes) -> torch.Tensor:
        image = Image.open(io.BytesIO(image_bytes)).convert("RGB")
        data = bytearray(image.resize((_INPUT_SIZE, _INPUT_SIZE)).tobytes())
        pixels = torch.frombuffer(data, dtype=torch.uint8).view(1, _INPUT_SIZE, _INPUT_SIZE, 3)
        normalized = (pixels / 255 - torch.tensor(self.image_mean)) / torch.tensor(self.image_std)
        embedding = self.embed_pixels(normalized.permute(0, 3, 1, 2))
        return torch.nn.functional.normalize(embedding, dim=0)

    def index_images(self, images: Sequence[bytes]) -> None:
        """Replace the index, embedding one image per core at a time."""
        with ThreadPoolExecutor(
            _CORE_COUNT, initializer=torch.set_num_threads, initargs=(1,)
        ) as executor:
            self.embeddings = torch.stack(list(executor.map(self.embed_image, images)))
        torch.set_num_threads(_CORE_COUNT)  # a query uses all cores

    def search_image(self, image_bytes: bytes) -> torch.Tensor:
        return self.rank_images(self.embed_image(image_bytes))

    def rank_images(self, query_embedding: torch.Tensor) -> torch.Tensor:
        return (self.embeddings @ query_embedding).argsort(descending=True)


class Dinov2Peer(EmbeddingPeer):
    name = "DINOv2-small"
    model_id = "facebook/dinov2-small"
    image_mean = (0.485, 0.456, 0.406)
    image_std = (0.229, 0.224, 0.225)

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode():
            embedding: torch.Tensor = self.model(pixel_values=pixels).pooler_output[0]
        return embedding


class Siglip2Peer(EmbeddingPeer):
    name = "SigLIP2-base"
    model_id = "google/siglip2-base-patch16-224"
    image_mean = (0.5, 0.5, 0.5)
    image_std = (0.5, 0.5, 0.5)

    def __init__(self) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(self.model_id)

    def embed_pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode():
            embedding: torch.Tensor = self.model.vision_model(pixel_values=pixels).pooler_output[0]
        return embedding

    def search_text(self, text: str) -> torch.Tensor:
        tokens = self.tokenizer(
            text, padding="max_length", max_length=_TEXT_TOKEN_COUNT, return_tensors="pt"
        )
        with torch.inference_mode():
            embedding = self.model.text_model(input_ids=tokens["input_ids"]).pooler_output[0]
        return self.rank_images(embedding)


def main() -> None:
    peer = Dinov2Peer()
    samples = load_dataset(sys.argv[1])
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    peer.index_images([sample.image_path.read_bytes() for sample in samples])
    print(time.perf_counter() - start_time, time.process_time() - start_cpu_time)


if __name__ == "__main__":
    main()
