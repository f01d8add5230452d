// The state of a search in one collection: its query, relevance judgments and results.

import { showNotification } from "../common/notifications.js";
import { buildRouteHash, getRouteState, navigate, setRouteState } from "../common/router.js";
import { fetchFields, fetchRegionResolver } from "../state/resources.js";
import { buildCollectionPath, computeResult, readResource } from "../state/store.js";
import { isFileMissing, storeFile, writeSessionValue } from "../state/tab-storage.js";
import { RelevanceJudgments } from "./judgments.js";
import { fetchUploadThumbnail, findDrawingPages } from "./page-images.js";
import { buildSearchFields, createQuery, getQueryCacheKey, isDocumentQuery } from "./query.js";

/** Dispatches "change" for a new query, "judgmentchange", and "reading" while files load. */
export class SearchController extends EventTarget {
  /** The number of changes to the collection since the page was rendered. */
  revision = 0;

  constructor(collection, fields) {
    super();
    Object.assign(this, { collection, fields });
  }

  /** Load the query from the current history entry. */
  syncWithHistory() {
    const previousQuery = this.query;
    this.query = getRouteState() ?? createQuery(this.collection.profile);
    if (
      this.query.views.some(({ file, mask }) => [file, mask].filter(Boolean).some(isFileMissing))
    ) {
      showNotification(
        "The query image is no longer stored in this tab. Drop, paste or choose it again.",
      );
      this.query = { ...this.query, views: [], active: 0, open: null };
    }
    writeSessionValue("search", {
      name: this.collection.name,
      query: { ...this.query, open: null },
    });
    const dispatchJudgmentChange = () => this.dispatchEvent(new Event("judgmentchange"));
    if (this.query.id !== previousQuery?.id) {
      this.judgments = new RelevanceJudgments(this.query.id, this.collection);
      this.judgments.addEventListener("change", dispatchJudgmentChange);
    }
    this.dispatchEvent(new Event("change"));
    if (this.query.id !== previousQuery?.id) dispatchJudgmentChange();
  }

  change(update, options) {
    return navigate(
      buildRouteHash("search", this.collection.name),
      { ...this.query, open: null, pair: null, ...update, sheet: null },
      options,
    );
  }

  /** Search again, because the collection has changed. */
  async refresh() {
    const { name } = this.collection;
    [this.collection, this.fields] = await Promise.all([
      readResource(buildCollectionPath(name)),
      fetchFields(name),
    ]);
    await this.excludeDeletedHits();
    this.revision++;
    this.dispatchEvent(new Event("change"));
  }

  /** Flag the judgments of deleted regions, and remove those regions from the feedback. */
  async excludeDeletedHits() {
    const { judgments } = this;
    const regionRefs = [...judgments.all, ...this.query.feedback].filter(
      ({ region, isDocument }) => region && !isDocument,
    );
    const resolve = await fetchRegionResolver(this.collection.name, regionRefs, { isFresh: true });
    const deletedIds = new Set(
      regionRefs.filter((regionRef) => !resolve([regionRef]).length).map(({ region }) => region),
    );
    for (const judgment of judgments.all)
      if (deletedIds.has(judgment.region)) judgments.set(judgment, { isDeleted: true });
    const feedback = this.query.feedback.filter(({ region }) => !deletedIds.has(region));
    if (feedback.length < this.query.feedback.length)
      await this.change({ feedback }, { replace: true });
  }

  /** Compare `hit`, which may be from the grid of a query that has just been changed. */
  async openHit(hit, pair = null) {
    const { hits } = await this.fetchResults();
    const open = hits.findIndex(({ region }) => region === hit.region);
    if (open >= 0) await this.change({ open, pair });
    else showNotification("That hit is no longer among the results.");
  }

  /** Record which region of the open hit's document is shown, for a reload. */
  setSheet(sheet) {
    this.query = { ...this.query, sheet };
    setRouteState(this.query);
  }

  setOptions(options, navigationOptions) {
    return this.change({ options: { ...this.query.options, ...options } }, navigationOptions);
  }

  /** Start a search by `views`, keeping the current filters. */
  start(views, optionChanges = {}) {
    const { conditions, options } = this.query;
    const newQuery = createQuery(this.collection.profile, views);
    return this.change({
      ...newQuery,
      conditions,
      options: { ...options, k: newQuery.options.k, ...optionChanges },
    });
  }

  clear() {
    return this.change(createQuery(this.collection.profile));
  }

  addViews(newViews, query = this.query) {
    const { views } = query;
    return this.change({
      ...query,
      open: null,
      views: [...views, ...newViews],
      active: views.length,
    });
  }

  /**
   * Search by the first non-text page of each of `files`, or by all pages of a single application.
   * With `add`, extend the query.
   */
  async searchByFiles(files, { add = false } = {}) {
    const views = [];
    let pageCount = 0;
    this.dispatchEvent(new CustomEvent("reading", { detail: true }));
    try {
      for (const selectedFile of files) {
        const file = await storeFile(selectedFile);
        const [page = 1] = await findDrawingPages(this.collection.name, file, 1);
        views.push({ file, name: selectedFile.name, page });
        pageCount = (await fetchUploadThumbnail(this.collection.name, file, page)).pages;
      }
    } finally {
      this.dispatchEvent(new CustomEvent("reading", { detail: false }));
    }
    // The user may have navigated away while the files were loading.
    if (location.hash !== buildRouteHash("search", this.collection.name)) return;
    const previousQuery = this.query;
    if (add) return this.addViews(views);
    if (previousQuery.views.length && !isDocumentQuery(previousQuery)) {
      const action = {
        label: "Add it to the last search instead",
        run: () => this.addViews(views, previousQuery),
      };
      showNotification("This is a new search.", { action });
    }
    const isDocument =
      this.collection.profile === "drawings" && views.length === 1 && pageCount > 1;
    return this.start(views.map((view) => ({ ...view, isDocument })));
  }

  /** Whether the judgments differ from the feedback that produced the current hits. */
  get hasNewJudgments() {
    const serializeJudgments = (judgments) =>
      judgments
        .map((judgment) => `${judgment.region} ${judgment.relevant}`)
        .sort()
        .join();
    return serializeJudgments(this.judgments.judged) !== serializeJudgments(this.query.feedback);
  }

  async applyFeedback() {
    await this.excludeDeletedHits();
    if (this.hasNewJudgments) this.change({ feedback: this.judgments.judged });
  }

  fetchResults() {
    return computeResult(buildCollectionPath(this.collection.name, "search"), {
      form: [...buildSearchFields(this.query), ["with_receipt", true]],
      cacheKey: getQueryCacheKey(this.query),
    });
  }
}
