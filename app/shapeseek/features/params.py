"""Base classes of descriptor parameters. Field names and values are part of stored signatures."""

from pydantic import BaseModel, ConfigDict


class DescriptorParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NormalizationParams(DescriptorParams):
    normalize: bool = True  # to unit sum
