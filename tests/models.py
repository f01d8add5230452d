"""Tiny transformers with random weights, in their publishers' file layout, and a reference pass."""

import json
import math

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH = 32
HEAD_COUNT = 2
BLOCK_COUNT = 3
PATCH_SIZE = 16
GRID_SIDE = 4
TEXT_LENGTH = 16
VOCABULARY = ["<pad>", "<unk>", "gear", "truss", "bottle", "flowchart"]

_QKV = [f"attention.attention.{name}" for name in ("query", "key", "value")]
# Each family's names for: two norms, query, key, value, attention output, and two MLP layers.
_BLOCK_LAYERS = {
    "dinov2": ["norm1", "norm2", *_QKV, "attention.output.dense", "mlp.fc1", "mlp.fc2"],
    "vit": [
        *("layernorm_before", "layernorm_after", *_QKV),
        *("attention.output.dense", "intermediate.dense", "output.dense"),
    ],
    "siglip": [
        *("layer_norm1", "layer_norm2", *(f"self_attn.{name}_proj" for name in "qkv")),
        *("self_attn.out_proj", "mlp.fc1", "mlp.fc2"),
    ],
}
_FAMILIES = {"dinov2_with_registers": "dinov2", "deit": "vit"}
_PREFIX_TOKENS = {
    "dinov2": ["cls_token"],
    "dinov2_with_registers": ["cls_token", "register_tokens"],
    "vit": ["cls_token"],
    "deit": ["cls_token", "distillation_token"],
    "siglip": [],
}


def _list_block_layers(model_type, tower, index):
    family = _FAMILIES.get(model_type, model_type)
    prefix = f"{tower}_model.encoder.layers" if family == "siglip" else "encoder.layer"
    return [f"{prefix}.{index}.{layer}" for layer in _BLOCK_LAYERS[family]]


def _list_weight_shapes(model_type):
    """The shapes of the layers, which have a weight and a bias, and of the other tensors."""
    square = WIDTH, WIDTH
    mlp_shapes = [(2 * WIDTH, WIDTH), (WIDTH, 2 * WIDTH)]
    projection_shape = WIDTH, 3, PATCH_SIZE, PATCH_SIZE
    layers = {}
    tensors = {}
    for tower in ("vision", "text") if model_type == "siglip" else ("vision",):
        for index in range(BLOCK_COUNT):
            shapes = [(WIDTH,), (WIDTH,), square, square, square, square, *mlp_shapes]
            layers |= zip(_list_block_layers(model_type, tower, index), shapes, strict=True)
    if model_type == "siglip":
        layers |= {
            "vision_model.embeddings.patch_embedding": projection_shape,
            "vision_model.post_layernorm": (WIDTH,),
            "vision_model.head.attention.out_proj": square,
            "vision_model.head.layernorm": (WIDTH,),
            "vision_model.head.mlp.fc1": mlp_shapes[0],
            "vision_model.head.mlp.fc2": mlp_shapes[1],
            "text_model.final_layer_norm": (WIDTH,),
            "text_model.head": square,
        }
        tensors = {
            "vision_model.embeddings.position_embedding.weight": (GRID_SIDE**2, WIDTH),
            "vision_model.head.probe": (1, 1, WIDTH),
            "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
            "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
            "text_model.embeddings.token_embedding.weight": (len(VOCABULARY), WIDTH),
            "text_model.embeddings.position_embedding.weight": (TEXT_LENGTH, WIDTH),
        }
        return layers, tensors
    layers |= {"embeddings.patch_embeddings.projection": projection_shape, "layernorm": (WIDTH,)}
    position_count = GRID_SIDE**2 + (2 if model_type == "deit" else 1)
    tensors["embeddings.position_embeddings"] = 1, position_count, WIDTH
    tensors |= {f"embeddings.{name}": (1, 1, WIDTH) for name in _PREFIX_TOKENS[model_type]}
    for index in range(BLOCK_COUNT) if model_type.startswith("dinov2") else ():
        tensors |= {f"encoder.layer.{index}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    return layers, tensors


def save_tiny_model(directory, model_type="dinov2", seed=0):
    """Returns the directory as text, which is what SHAPESEEK_NEURAL_MODEL takes."""
    random = np.random.default_rng(seed)
    layers, tensors = _list_weight_shapes(model_type)
    weights = {name: random.normal(0, 0.2, shape) for name, shape in tensors.items()}
    for name, shape in layers.items():
        if len(shape) == 1:
            weights[f"{name}.weight"] = random.normal(1, 0.1, shape)
        else:
            weights[f"{name}.weight"] = random.normal(0, math.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    directory.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.astype(np.float32) for name, tensor in weights.items()}
    save_file(weights, directory / "model.safetensors")
    config = {
        "hidden_size": WIDTH,
        "num_hidden_layers": BLOCK_COUNT,
        "num_attention_heads": HEAD_COUNT,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-6,
    }
    if model_type == "siglip":
        config = {"vision_config": config, "text_config": config}
        token_ids = {word: index for index, word in enumerate(VOCABULARY)}
        tokenizer = Tokenizer(models.WordLevel(token_ids, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(directory / "tokenizer.json"))
        (directory / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    (directory / "config.json").write_text(json.dumps(config | {"model_type": model_type}))
    normalization = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(normalization))
    return str(directory)


class ReferenceModel:
    """The forward pass of a tiny model in plain NumPy."""

    def __init__(self, directory):
        self._weights = load_file(directory / "model.safetensors")
        self._model_type = json.loads((directory / "config.json").read_text())["model_type"]

    def encode_image(self, image):
        """The summary and the patch tokens of an RGB image of GRID_SIDE x GRID_SIDE patches."""
        grid = (image / 127.5 - 1).reshape(GRID_SIDE, PATCH_SIZE, GRID_SIDE, PATCH_SIZE, 3)
        patches = grid.transpose(0, 2, 4, 1, 3).reshape(GRID_SIDE**2, -1)
        if self._model_type == "siglip":
            tokens = self._apply_linear(patches, "vision_model.embeddings.patch_embedding")
            tokens += self._weights["vision_model.embeddings.position_embedding.weight"]
            tokens = self._normalize(self._run_blocks(tokens), "vision_model.post_layernorm")
            return self._pool_by_attention(tokens), tokens
        names = _PREFIX_TOKENS[self._model_type]
        prefix = {name: self._weights[f"embeddings.{name}"][0] for name in names}
        registers = prefix.pop("register_tokens", np.empty((0, WIDTH)))
        tokens = self._apply_linear(patches, "embeddings.patch_embeddings.projection")
        tokens = np.vstack([*prefix.values(), tokens])
        tokens += self._weights["embeddings.position_embeddings"][0]
        tokens = np.vstack([tokens[:1], registers, tokens[1:]])
        tokens = self._normalize(self._run_blocks(tokens), "layernorm")
        return tokens[0], tokens[-len(patches) :]

    def encode_words(self, words):
        token_ids = [VOCABULARY.index(word) for word in words] + [0] * (TEXT_LENGTH - len(words))
        tokens = self._weights["text_model.embeddings.token_embedding.weight"][token_ids]
        tokens = tokens + self._weights["text_model.embeddings.position_embedding.weight"]
        tokens = self._normalize(self._run_blocks(tokens, "text"), "text_model.final_layer_norm")
        embedding = self._apply_linear(tokens[-1], "text_model.head")
        return embedding / np.linalg.norm(embedding)

    def _run_blocks(self, tokens, tower="vision"):
        for index in range(BLOCK_COUNT):
            layers = _list_block_layers(self._model_type, tower, index)
            norm1, norm2, *qkv, output, fc1, fc2 = layers
            scale1, scale2 = (
                self._weights.get(f"encoder.layer.{index}.layer_scale{n}.lambda1", 1)
                for n in (1, 2)
            )
            normalized = self._normalize(tokens, norm1)
            attended = _attend(*(self._apply_linear(normalized, layer) for layer in qkv))
            tokens = tokens + scale1 * self._apply_linear(attended, output)
            tokens = tokens + scale2 * self._apply_mlp(self._normalize(tokens, norm2), fc1, fc2)
        return tokens

    def _pool_by_attention(self, tokens):
        prefix = "vision_model.head."
        weights = np.split(self._weights[prefix + "attention.in_proj_weight"], 3)
        biases = np.split(self._weights[prefix + "attention.in_proj_bias"], 3)
        inputs = self._weights[prefix + "probe"][0], tokens, tokens
        qkv = (x @ weight.T + bias for x, weight, bias in zip(inputs, weights, biases, strict=True))
        pooled = self._apply_linear(_attend(*qkv), prefix + "attention.out_proj")
        normalized = self._normalize(pooled, prefix + "layernorm")
        return (pooled + self._apply_mlp(normalized, prefix + "mlp.fc1", prefix + "mlp.fc2"))[0]

    def _apply_linear(self, tokens, layer):
        weight = self._weights[f"{layer}.weight"]
        return tokens @ weight.reshape(len(weight), -1).T + self._weights[f"{layer}.bias"]

    def _apply_mlp(self, tokens, first_layer, second_layer):
        hidden = self._apply_linear(tokens, first_layer)
        hidden = hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
        return self._apply_linear(hidden, second_layer)

    def _normalize(self, tokens, layer):
        centered = tokens - tokens.mean(axis=1, keepdims=True)
        standardized = centered / np.sqrt(centered.var(axis=1, keepdims=True) + 1e-6)
        return standardized * self._weights[f"{layer}.weight"] + self._weights[f"{layer}.bias"]


def _attend(query, key, value):
    heads = []
    for channels in np.split(np.arange(WIDTH), HEAD_COUNT):
        weights = np.exp(query[:, channels] @ key[:, channels].T / math.sqrt(len(channels)))
        heads.append(weights / weights.sum(axis=1, keepdims=True) @ value[:, channels])
    return np.hstack(heads)


def isolate_model_cache(monkeypatch, tmp_path_factory):
    directory = tmp_path_factory.getbasetemp() / "models"
    # The library reads the environment on import, so it is patched first.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(directory / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(directory / "assets"))
    monkeypatch.setenv("HF_HOME", str(directory))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_ASSETS_CACHE", str(directory / "assets"))
    return directory
