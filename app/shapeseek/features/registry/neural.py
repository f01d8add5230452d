"""The descriptor that a pretrained model computes. `extract` returns the model's input."""

from shapeseek.features.descriptor import Descriptor
from shapeseek.features.neural import model_input, preprocessing

NEURAL = Descriptor(
    name="neural",
    summary="Embedding from a pretrained vision model",
    source="Tschannen et al., SigLIP 2; Oquab et al., DINOv2",
    extract=lambda region, params: preprocessing.create_model_input(region, params).pack(),
    length=lambda params: params.length,
    metric="l2",
    profile="drawings",
    params=model_input.NeuralParams,
    version=2,
    is_float16=True,
)
