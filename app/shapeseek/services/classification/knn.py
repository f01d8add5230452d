"""k-nearest-neighbor classifiers over the labeled regions."""

from dataclasses import dataclass, replace

import numpy as np

from shapeseek.cache.index_view import IndexView
from shapeseek.cache.model_cache import CollectionModel
from shapeseek.cache.retained_regions import NO_RETAINED_REGIONS, RetainedRegions
from shapeseek.core.arrays import Array
from shapeseek.core.errors import ConflictError, UnavailableError
from shapeseek.features.descriptor import FittedState, Metric
from shapeseek.index.catalog.interface import RowMask
from shapeseek.index.catalog.value_keys import TextKey
from shapeseek.index.filters.evaluation import compute_filter_mask
from shapeseek.learning.calibration import (
    compute_confidence,
    compute_novelty,
    compute_weighted_vote,
    get_novelty_limit,
    is_calibrated,
)
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.ranking.factory import AnyRanker
from shapeseek.ranking.fusion import FusionRanker
from shapeseek.ranking.pending import warn_about_pending_rows
from shapeseek.ranking.query import QueryRegion, ResolvedQuery
from shapeseek.ranking.single_descriptor import SingleDescriptorRanker
from shapeseek.replies import ResponseWarning
from shapeseek.services.classification.voter_mask import FIRST_RETAINED_ROW, VoterMask
from shapeseek.services.training.detection_examples import (
    BACKGROUND_LABEL,
    DetectionExamples,
    get_detection_part_name,
)
from shapeseek.services.training.frozen_labels import FROZEN_LABELS_PART, FrozenLabels
from shapeseek.storage.database import Database
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.vectors import get_vectors

_TIE_MARGIN = 8  # extra neighbors retrieved, so that ties at rank k break deterministically


@dataclass(frozen=True)
class Vote:
    label: str
    confidence: float
    novelty: float  # above 1 is novel
    rows: Array
    squared_distances: Array
    is_calibrated: bool = True  # False if `confidence` comes from the prior coefficients

    @classmethod
    def from_neighbors(
        cls, labels: Array, rows: Array, squared_distances: Array, state: FittedState | None
    ) -> Vote:
        """Without `state` the distances have no known scale: confidence is the vote fraction."""
        label, vote_fraction = compute_weighted_vote(labels[None], squared_distances[None])
        if state is None:
            return cls(str(label[0]), float(vote_fraction[0]), 0, rows, squared_distances)
        novelty = compute_novelty(squared_distances[None]) / max(get_novelty_limit(state), 1e-6)
        confidence = compute_confidence(vote_fraction, squared_distances[None], state)
        vote = cls(str(label[0]), float(confidence[0]), float(novelty[0]), rows, squared_distances)
        return replace(vote, is_calibrated=is_calibrated(state))


def encode_query_region(ranker: AnyRanker, query_region: QueryRegion) -> Array:
    if isinstance(ranker, SingleDescriptorRanker):
        return ranker.encode_region(query_region)
    vector: Array = ranker.encode([query_region.vectors])[0]
    return vector


def _get_metric(ranker: AnyRanker) -> Metric:
    return ranker.metric if isinstance(ranker, SingleDescriptorRanker) else "l2"


def find_neighbors(
    collection_index: IndexView, ranker: AnyRanker, vector: Array, allowed: RowMask, k: int
) -> tuple[Array, Array]:
    """Return the `k` nearest `allowed` rows, nearest first, and their squared distances."""
    index = ranker.get_vector_index(collection_index)
    metric = _get_metric(ranker)
    rows = index.search(vector, k + _TIE_MARGIN, metric, allowed)
    if not len(rows):
        return rows, np.empty(0)
    squared_distances = index.compute_distances(vector, metric, rows) ** 2
    order = collection_index.catalog.argsort_rows(rows, squared_distances)[:k]
    return rows[order], squared_distances[order]


class KnnClassifier:
    """Votes among an index's labeled rows. A frozen model supplies its own labels.

    Its `retained` regions, which were deleted, vote too.
    """

    def __init__(
        self,
        collection_index: IndexView,
        ranker: AnyRanker,
        frozen_model: CollectionModel | None = None,
        retained: RetainedRegions = NO_RETAINED_REGIONS,
    ) -> None:
        self.catalog = catalog = collection_index.catalog
        self.ranker = ranker
        self._collection_index = collection_index
        self.retained = retained
        self._frozen_labels: FrozenLabels | None = None
        if frozen_model is None:
            is_labeled = catalog.get_field("label").match_present()
        else:
            self._frozen_labels = FrozenLabels.from_state(frozen_model.parts[FROZEN_LABELS_PART])
            is_labeled = catalog.match_keys("region", self._frozen_labels.region_keys)
        # The index may not have applied the deletion of a retained region yet.
        is_deleted = catalog.find_rows(retained.keys) < 0
        self.labeled_mask = VoterMask(is_labeled & catalog.live_mask, is_deleted)

    def extend_mask(self, mask: RowMask, retained_value: bool) -> VoterMask:
        """Return a mask of the index's rows with `retained_value` for each retained region."""
        return VoterMask(mask, np.full(len(self.retained.keys), retained_value))

    def find_rows(self, region_keys: Array) -> Array:
        """Return the live or retained row of each key, or -1."""
        rows = self.catalog.find_rows(region_keys)
        is_retained = (rows < 0) & np.isin(region_keys, self.retained.keys)
        indexes = np.searchsorted(self.retained.keys, region_keys[is_retained])
        rows[is_retained] = FIRST_RETAINED_ROW + indexes
        return rows

    def get_region_keys(self, rows: Array) -> Array:
        is_retained = rows >= FIRST_RETAINED_ROW
        keys = np.empty(len(rows), np.int64)
        keys[~is_retained] = self.catalog.region_keys[rows[~is_retained]]
        keys[is_retained] = self.retained.keys[rows[is_retained] - FIRST_RETAINED_ROW]
        return keys

    def argsort_rows(self, rows: Array, costs: Array) -> Array:
        """Sort by cost, and then as the index does. A retained row loses a tie."""
        is_retained = rows >= FIRST_RETAINED_ROW
        indexed = np.flatnonzero(~is_retained)
        order = indexed[self.catalog.argsort_rows(rows[indexed], costs[indexed])]
        order = np.append(order, np.flatnonzero(is_retained))
        return order[np.argsort(costs[order], kind="stable")]

    def adapt_to_embeddings(
        self, query: ResolvedQuery, allowed: VoterMask, has_pending_embeddings: bool
    ) -> list[ResponseWarning]:
        """Switch to the classical ranker if `query` has no embedding, or a voter's is pending.

        A frozen model raises `UnavailableError` instead, because its decisions must not change.
        Without `has_pending_embeddings`, a missing embedding has failed, and its row does not vote.
        """
        ranker = self.ranker
        is_frozen = self._frozen_labels is not None
        fallback = ranker.fallback if isinstance(ranker, FusionRanker) else None
        if isinstance(ranker, FusionRanker):
            query_ranker = ranker.select_ranker(region.vectors for region in query.primary_regions)
            if query_ranker is not ranker:
                if is_frozen:
                    raise UnavailableError(
                        "model-unavailable",
                        "The collection is frozen with embeddings, and the query has none.",
                        "Run `shapeseek models download`, or unfreeze the collection.",
                    )
                self.ranker = query_ranker
                return []
        index = ranker.get_vector_index(self._collection_index)
        is_missing = allowed.indexed & self.labeled_mask.indexed & index.placeholder_mask
        if has_pending_embeddings and is_missing.any():
            if is_frozen:
                message = "The embeddings of the frozen model's examples are being computed."
                raise UnavailableError("recomputing", message, "Try again once `pending` is 0.")
            if fallback:
                self.ranker = fallback
                return warn_about_pending_rows(
                    self.catalog, is_missing, "the classical descriptors voted"
                )
        self.labeled_mask &= ~self.extend_mask(index.placeholder_mask, False)
        return warn_about_pending_rows(self.catalog, is_missing, "no vote was cast there")

    def get_labels(self, rows: Array) -> list[str]:
        if self._frozen_labels is None:
            text_lists = self.catalog.get_field("label").list_texts(rows)
            if not all(text_lists):  # a distributed index is not locked during the vote
                raise UnavailableError("changed", "An example's label was removed.", "Try again.")
            return [texts[0] for texts in text_lists]
        return self._frozen_labels.get_labels(self.get_region_keys(rows))

    def select_rows_with_label(self, label: str) -> VoterMask:
        if self._frozen_labels is None:
            is_label = self.catalog.get_field("label").match_values(TextKey.EXACT, [label])
            return self.extend_mask(is_label, False)
        keys = self._frozen_labels.find_region_keys(label)
        return VoterMask(self.catalog.match_keys("region", keys), np.isin(self.retained.keys, keys))

    def has_label(self, region_keys: Array, label: str, allowed: VoterMask) -> Array:
        """Return, for each of `region_keys`, whether it is an allowed row with `label`."""
        rows = self.find_rows(region_keys)
        is_match: Array = rows >= 0
        is_match[is_match] = (allowed & self.labeled_mask)[rows[is_match]]
        is_match[is_match] = [row_label == label for row_label in self.get_labels(rows[is_match])]
        return is_match

    def classify_region(self, query_region: QueryRegion, allowed: VoterMask, k: int) -> Vote:
        return self.classify_vector(encode_query_region(self.ranker, query_region), allowed, k)

    def classify_vector(self, vector: Array, allowed: VoterMask, k: int) -> Vote:
        rows, squared_distances = self._find_neighbors(vector, allowed & self.labeled_mask, k)
        if not len(rows):
            hint = "Add labeled examples, or label stored ones."
            raise ConflictError("no-labels", "There is no labeled region to compare with.", hint)
        state = self.ranker.state if isinstance(self.ranker, FusionRanker) else None
        return Vote.from_neighbors(np.array(self.get_labels(rows)), rows, squared_distances, state)

    def _find_neighbors(self, vector: Array, allowed: VoterMask, k: int) -> tuple[Array, Array]:
        ranker = self.ranker
        rows, squared_distances = find_neighbors(
            self._collection_index, ranker, vector, allowed.indexed, k
        )
        if not allowed.retained.any():
            return rows, squared_distances
        spec = (
            ranker.fused_index_spec if isinstance(ranker, FusionRanker) else ranker.index_specs[0]
        )
        distances = self.retained.compute_distances(spec, vector, _get_metric(ranker))
        indexes = np.flatnonzero(allowed.retained & np.isfinite(distances))
        rows = np.append(rows, FIRST_RETAINED_ROW + indexes)
        squared_distances = np.append(squared_distances, distances[indexes] ** 2)
        order = self.argsort_rows(rows, squared_distances)[:k]
        return rows[order], squared_distances[order]


@dataclass(frozen=True)
class DetectionClassifier:
    """Votes on a detection among the model's detection examples and the stored detections."""

    database: Database
    knn: KnnClassifier
    ranker: FusionRanker
    examples: DetectionExamples

    @classmethod
    def from_model(
        cls, database: Database, collection: Collection, knn: KnnClassifier, model: CollectionModel
    ) -> DetectionClassifier | None:
        state = model.parts.get(get_detection_part_name(collection), {})
        examples = DetectionExamples.from_state(state)
        if examples is None or not isinstance(knn.ranker, FusionRanker):
            return None
        ranker = FusionRanker(get_descriptor_config(collection).classical_ranking, state, 0)
        return cls(database, knn, ranker, examples)

    def classify_region(self, query_region: QueryRegion, allowed: VoterMask, k: int) -> Vote | None:
        """Return None if `query_region` is no detection, or no defect example is `allowed`."""
        if query_region.kind != "found":
            return None
        allowed = allowed & self.knn.labeled_mask
        example_rows = self.knn.find_rows(self.examples.region_keys)
        is_usable = example_rows >= 0
        is_usable[is_usable] = allowed[example_rows[is_usable]]
        stored_rows, stored_vectors = self._load_nearest_detections(query_region, allowed, k)
        rows = np.concatenate([example_rows[is_usable], stored_rows])
        is_defect = np.append(self.examples.is_defect[is_usable], np.ones(len(stored_rows), bool))
        if not is_defect.any():
            return None
        vectors = np.vstack([self.examples.vectors[is_usable], stored_vectors])
        differences = vectors - self.ranker.encode([query_region.vectors])
        squared_distances = np.einsum("ij,ij->i", differences, differences).astype(float)
        order = self.knn.argsort_rows(rows, squared_distances)

        def compute_vote(indexes: Array, state: FittedState | None) -> Vote:
            region_labels = self.knn.get_labels(rows[indexes])
            labels = np.where(is_defect[indexes], region_labels, BACKGROUND_LABEL)
            return Vote.from_neighbors(labels, rows[indexes], squared_distances[indexes], state)

        # A miss costs more than a false alarm, so probable background still gets a defect class.
        vote = compute_vote(order[:k], self.ranker.state)
        defect_vote = compute_vote(order[is_defect[order]][:k], None)
        if vote.label == BACKGROUND_LABEL:
            confidence = (1 - vote.confidence) * defect_vote.confidence
            return replace(defect_vote, confidence=confidence, novelty=vote.novelty)
        return replace(vote, rows=defect_vote.rows, squared_distances=defect_vote.squared_distances)

    def _load_nearest_detections(
        self, query_region: QueryRegion, allowed: VoterMask, k: int
    ) -> tuple[Array, Array]:
        """Return their rows and vectors. They are read per query, so a new label counts at once."""
        retained = self.knn.retained
        is_detection = compute_filter_mask(
            self.knn.catalog, {"kind": "found"}, allow_missing_fields=True
        )
        is_retained_detection = np.array(
            [kind == "found" for kind in retained.kinds.values()], bool
        )
        row_mask = allowed & VoterMask(is_detection, is_retained_detection)
        if not row_mask.any():
            return np.empty(0, np.int64), self.ranker.encode([])
        rows = self.knn.classify_region(query_region, row_mask, 4 * k).rows
        keys = self.knn.get_region_keys(rows).tolist()
        signatures = [spec.signature for spec in self.ranker.specs]
        with self.database.begin_read_committed() as connection:
            stored = get_vectors(connection, keys, signatures)
        vectors = [stored[key] or retained.vectors.get(key, {}) for key in keys]
        return rows[list(map(bool, vectors))], self.ranker.encode(list(filter(None, vectors)))
