"""A model's published files, in a local directory or on the Hugging Face hub."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapeseek.core.errors import ModelInstallingError, ModelUnavailableError

SIGLIP2_BASE = "google/siglip2-base-patch16-224"
DINOV2_SMALL = "facebook/dinov2-small"

CONFIG_FILE = "config.json"
PREPROCESSOR_FILE = "preprocessor_config.json"
WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
_FILES = CONFIG_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE, TOKENIZER_FILE, TOKENIZER_CONFIG_FILE

# The hub's HTTP client raises OverflowError for a timeout above 24 days, which poll() cannot take.
_MAX_TIMEOUT_SECONDS = 86_400

_MODEL_TYPES = "dinov2", "dinov2_with_registers", "vit", "deit", "siglip", "siglip_vision_model"
_SIGLIP_DEFAULTS = {  # a SigLIP config.json omits these values
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}


@dataclass(frozen=True)
class ModelIdentity:
    """What a collection records of a model."""

    digest: str  # of its files, so moving a model's directory changes nothing
    width: int  # the length of a token


# The default models. A download with another digest is rejected, and a collection can be created
# before its model has been downloaded.
PINNED_MODELS = {
    SIGLIP2_BASE: ModelIdentity("e963ea36aae389e9bd92233a6810744d", 768),
    DINOV2_SMALL: ModelIdentity("25d6758d37475b3b3cc4e63992b15153", 384),
}


def make_model_error(model_name: str, reason: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        "model-unavailable",
        f"The model {model_name} is unavailable: {reason.rstrip('.')}.",
        "Run `shapeseek models download`, or check SHAPESEEK_NEURAL_MODEL.",
    )


def make_installing_error(model_name: str) -> ModelInstallingError:
    message = f"The model {model_name} is being installed."
    return ModelInstallingError("model-unavailable", message, "Try again in a few minutes.")


def read_tower_config(directory: Path, tower: str) -> dict[str, Any]:
    """The architecture of the `vision` or `text` tower. Raises ValueError if it is unsupported."""
    config: dict[str, Any] = json.loads((directory / CONFIG_FILE).read_bytes())
    model_type = config.get("model_type")
    if model_type not in _MODEL_TYPES:
        raise ValueError(f"model_type is {model_type!r}, not one of {', '.join(_MODEL_TYPES)}")
    if model_type.startswith("siglip"):
        tower_config = config.get(f"{tower}_config", {})
        config = _SIGLIP_DEFAULTS | config | tower_config | {"model_type": model_type}
    if config["hidden_act"] not in ("gelu", "gelu_pytorch_tanh"):
        raise ValueError(f"hidden_act is {config['hidden_act']!r}, not gelu")
    return config


def compute_identity(directory: Path) -> ModelIdentity:
    width = read_tower_config(directory, "vision")["hidden_size"]
    if not (directory / WEIGHTS_FILE).is_file():
        raise ValueError(f"it has no {WEIGHTS_FILE}")
    digest = hashlib.sha256()
    for path in filter(Path.is_file, (directory / name for name in _FILES)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return ModelIdentity(digest.hexdigest()[:32], width)


def find_local_files(model_name: str) -> Path | None:
    """The directory that `model_name` names, or its copy in the hub's cache, without a request."""
    if Path(model_name).is_dir():
        return Path(model_name)
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(model_name, name) for name in (CONFIG_FILE, WEIGHTS_FILE)]
    cached_paths = [Path(path) for path in paths if isinstance(path, str)]
    return cached_paths[0].parent if len(cached_paths) == len(paths) else None


def download_files(model_name: str) -> Path:
    """Download a hub model's files, with a progress bar on a terminal."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        return Path(snapshot_download(model_name, allow_patterns=list(_FILES)))
    except LocalEntryNotFoundError as error:
        raise ConnectionError("the Hugging Face hub cannot be reached") from error
