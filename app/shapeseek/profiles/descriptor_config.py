"""The descriptors that a collection stores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import orjson

from shapeseek.core.errors import InvalidInputError, UnavailableError
from shapeseek.core.types import Profile
from shapeseek.extraction.pipeline import ExtractionOptions
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import NEURAL, get_descriptor_spec
from shapeseek.profiles.profile_config import get_profile_config, get_ranking_config
from shapeseek.profiles.ranking_config import RankingConfig
from shapeseek.storage.repositories.collections import Collection, StoredDescriptor


@dataclass(frozen=True)
class DescriptorConfig:
    profile: Profile
    current: dict[str, DescriptorSpec]  # stored for every region, by name
    outdated: frozenset[str]  # names whose stored vectors have another version than the code
    pending: tuple[DescriptorSpec, ...]  # replace `current` once every region has them

    @cached_property
    def signatures(self) -> frozenset[str]:
        return frozenset(spec.signature for spec in self.current.values())

    @cached_property
    def classical_ranking(self) -> RankingConfig:
        """The default ranking without the neural descriptor."""
        return self._apply_stored_params(get_ranking_config(self.profile))

    @cached_property
    def ranking(self) -> RankingConfig:
        return self._apply_stored_params(
            get_ranking_config(self.profile, find_neural_spec(self.current.values()))
        )

    def _apply_stored_params(self, config: RankingConfig) -> RankingConfig:
        """Return `config` with the parameters that the collection stores each descriptor with."""
        features = []
        for feature in config.features:
            stored_spec = self.current.get(feature.name, feature.spec)
            if stored_spec == feature.spec:
                features.append(feature)
            else:
                features.append(replace(feature, params=stored_spec.params.model_dump()))
        return replace(config, features=tuple(features))

    @property
    def to_compute(self) -> list[DescriptorSpec]:
        """The descriptors to compute for a new region."""
        specs = *self.current.values(), *self.pending
        return list({spec.signature: spec for spec in specs}.values())

    @property
    def target(self) -> list[DescriptorSpec]:
        """The descriptors that every region has once no work is pending."""
        return list(self.pending or self.current.values())

    @cached_property
    def neural_target(self) -> DescriptorSpec | None:
        """The neural descriptor of `target`, whose queued inputs are embedded."""
        return find_neural_spec(self.target)

    def has_descriptors(self, specs: Sequence[DescriptorSpec]) -> bool:
        """Return whether `specs` are stored. Raise `UnavailableError` if one is outdated."""
        if not self.signatures.issuperset(spec.signature for spec in specs):
            return False
        for spec in specs if self.outdated else ():
            self._require_ready(spec.name)
        return True

    def _require_ready(self, name: str) -> None:
        is_pending = name not in self.current and any(spec.name == name for spec in self.pending)
        if is_pending or name in self.outdated:
            message = f"The collection's {name} vectors are being computed."
            hint = "Try again once its `pending` is 0. If the job has failed, its `error` says why."
            raise UnavailableError("recomputing", message, hint)

    def get_searchable_spec(self, name: str | None) -> DescriptorSpec:
        """Return the descriptor `name`, or if that is None, the first vector descriptor."""
        vector_names = (key for key, spec in self.current.items() if spec.descriptor.is_vector)
        name = name or next(vector_names, next(iter(self.current)))
        self._require_ready(name)
        if name not in self.current:
            get_descriptor_spec(name)  # raises if the name is unknown
            raise InvalidInputError(
                "descriptor-not-stored",
                f"The collection does not store {name}, only {', '.join(self.current)}.",
                "Choose one of those, or PATCH the collection's descriptors.",
            )
        return self.current[name].require_vector_descriptor()


def serialize_specs(specs: Sequence[DescriptorSpec]) -> list[StoredDescriptor]:
    """Return `specs` in the persisted format of a collection's settings."""
    return [
        {
            "name": spec.name,
            "params": spec.params.model_dump(mode="json"),
            "signature": spec.signature,
        }
        for spec in specs
    ]


def find_neural_spec(specs: Iterable[DescriptorSpec]) -> DescriptorSpec | None:
    return next((spec for spec in specs if spec.descriptor is NEURAL), None)


def replace_neural_spec(
    specs: Iterable[DescriptorSpec], neural_spec: DescriptorSpec | None
) -> list[DescriptorSpec]:
    """Return `specs` with any neural descriptor replaced by `neural_spec`, or removed if None."""
    other_specs = [spec for spec in specs if spec.descriptor is not NEURAL]
    return [*other_specs, neural_spec] if neural_spec else other_specs


def get_profile_specs(profile: Profile) -> list[DescriptorSpec]:
    return get_ranking_config(profile).specs


def get_extraction_options(collection: Collection) -> ExtractionOptions:
    options = get_profile_config(collection.profile).extraction
    return options._replace(direction=collection.settings["direction"])


def get_storage_options(collection: Collection) -> ExtractionOptions:
    """The options for regions that will be stored, whose embeddings are computed later."""
    return get_extraction_options(collection)._replace(defers_embedding=True)


def get_descriptor_config(collection: Collection) -> DescriptorConfig:
    spec_lists = [collection.settings["descriptors"], collection.settings["upcoming"]]
    return _parse_descriptor_config(collection.profile, orjson.dumps(spec_lists))


@lru_cache(256)
def _parse_descriptor_config(profile: Profile, settings_json: bytes) -> DescriptorConfig:
    stored, pending = orjson.loads(settings_json)
    current = {
        entry["name"]: get_descriptor_spec(entry["name"], entry["params"]) for entry in stored
    }
    return DescriptorConfig(
        profile,
        current,
        frozenset(
            entry["name"]
            for entry in stored
            if entry["signature"] != current[entry["name"]].signature
        ),
        tuple(get_descriptor_spec(entry["name"], entry["params"]) for entry in pending),
    )
