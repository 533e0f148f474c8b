// All that a form holds. Every control shows a part of this and writes to it, and the job is read
// from it, so nothing is sent that differs from what the page shows.

/** The value at a path of a job's body, such as "graph.edges". */
export const valueAt = (body, path) => path.split(".").reduce((inner, key) => inner?.[key], body) ?? undefined;

export const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export class FormState {
  #given;
  #changed = new Map();
  #watchers = [];

  /** `given` is as much of a job's body as the form starts with. */
  constructor(given) {
    this.#given = given;
  }

  get(path) {
    return this.#changed.has(path) ? this.#changed.get(path) : valueAt(this.#given, path);
  }

  set(path, value) {
    this.#changed.set(path, value);
    for (const { start, tell } of [...this.#watchers]) if (path.startsWith(start)) tell(path);
  }

  /** Calls `tell` at each change of a path that begins with `start`. */
  watch(start, tell) {
    this.#watchers.push({ start, tell });
  }

  /** A job's body, with those of the paths that have a value. */
  body(paths) {
    const body = {};
    for (const path of paths.filter((one) => this.get(one) !== undefined)) {
      const [group, name] = path.split(".");
      (name ? (body[group] ??= {}) : body)[name ?? group] = this.get(path);
    }
    return body;
  }
}
