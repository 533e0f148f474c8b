// The version of a model that is on screen. Whatever a page shows or does goes through this, so
// no part of it can speak of another version.

import { call, download, get, watch } from "../base/api.js";
import { badge, route } from "../base/dom.js";

export class ShownVersion {
  #view;
  #pinned;

  /** The version that the address names, or else the live one. */
  static async open(view) {
    const { name, query, signal } = view;
    return new ShownVersion(await get(["models", name], { version: query.get("version") }, signal), view);
  }

  constructor(model, view) {
    this.model = model;
    this.#view = view;
    this.#pinned = view.query.get("version");
  }

  get isLive() {
    return this.model.version === this.model.live;
  }

  /** Its number, and whether it is served. */
  label() {
    return [`Version ${this.model.version} `, this.isLive ? badge("live") : badge("not live", "warn")];
  }

  /** What one of the model's routes answers for this version. */
  ask(what, query) {
    const { name, version } = this.model;
    return get(["models", name, what], { ...query, version }, this.#view.signal);
  }

  /** Saves what one of the model's routes gives for this version, in `query.format`. */
  download(what, query, ending = "") {
    const { name, version } = this.model;
    return download(["models", name, what], { ...query, version }, `${name}-v${version}${ending}.${query.format}`);
  }

  /** The version of the graph that this one was made on. */
  graph() {
    return get(["graphs", this.model.graph], { version: this.model.graph_version }, this.#view.signal);
  }

  /** One of the model's versions, with its standing. */
  listed(number) {
    return this.model.versions.find(({ version }) => version === number);
  }

  /** How two of the model's versions differ. */
  diff(old, next) {
    return get(["models", this.model.name, "diff"], { old, new: next }, this.#view.signal);
  }

  /** The address of this page with another query. It follows the live version if this one does. */
  route(query) {
    return route(["models", this.model.name], { version: this.#pinned, ...query });
  }

  /** The address as it is now, with some changes. Each card changes its own part and keeps the rest. */
  amended(changes) {
    const query = new URLSearchParams(location.hash.split("?")[1]);
    return this.route({ ...Object.fromEntries(query), ...changes });
  }

  /** The address of this page as it is now, but of whichever version is live. */
  liveRoute() {
    return this.amended({ version: null });
  }

  /** The body of a job that starts from this version, such as `apply`. */
  job(kind) {
    return { kind, name: this.model.name, version: this.model.version };
  }

  /** The live version is not named, so that the form asks if a newer update is not served. */
  updateJob() {
    return { ...this.job("update"), ...(this.isLive && { version: undefined }) };
  }

  /** The body of a job that trains the next version as this one was trained, on its graph. */
  trainingJob() {
    const { name, graph, graph_version: version, requested } = this.model;
    return { kind: "train", name: graph, graph_version: version, ...requested, model: { ...requested.model, name } };
  }

  /** Serves a version, and shows it in place of this one. */
  async makeLive(version) {
    await call("PUT", ["models", this.model.name, "live"], { json: { version } });
    if (this.#view.signal.aborted) return;
    history.replaceState(null, "", this.liveRoute());
    await this.#view.refresh();
  }

  /** Draws the page again once another version is live, or a new one is stored. */
  follow(outlet) {
    const { signal, refresh } = this.#view;
    let { live } = this.model;
    let newest = Math.max(...this.model.versions.map(({ version }) => version));
    // A version that is damaged is not listed, so there the first answer is the one to go by.
    if (this.model.damage.length) newest = null;
    watch(signal, outlet, async () => {
      const now = await get(["models", this.model.name, "live"], {}, signal);
      if (newest === null) live ??= now.version;
      newest ??= now.newest;
      if (now.version !== live || now.newest !== newest) await refresh();
      return true;
    });
  }
}
