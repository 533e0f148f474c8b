// A file that is chosen gets an address at once, so a form holds it as it holds a path or an
// earlier upload. It is sent when a request first needs it.

const CHOSEN = "chosen://";
const chosen = new Map();
// A file is sent once, though the options around it may take several tries.
const uploads = new Map();

// The options that a file can be uploaded for.
export const FILES = new Map([
  ["graph.edges", { label: "Edge table", hint: "A source and a target on each row. CSV, Parquet or JSON.", needed: true, many: true }],
  ["graph.nodes", { label: "Node table", hint: "An id, a label and any features. Several are joined by id.", many: true }],
  ["graph.documents", { label: "Document table", hint: "The columns id, text, label and split.", needed: true }],
  ["edges", { label: "Edges to add", hint: "A source and a target on each row.", many: true }],
  ["nodes", { label: "Nodes to add or replace", hint: "A row replaces the one with its id.", many: true }],
  ["remove_edges", { label: "Edges to remove", hint: "A source and a target on each row.", many: true }],
  ["remove_nodes", { label: "Nodes to remove", hint: "Their ids. Their edges go too.", many: true }],
]);

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function addressOf(file) {
  const address = `${CHOSEN}${randomKey()}/${file.name}`;
  chosen.set(address, file);
  return address;
}

export const isChosen = (address) => chosen.has(address);

export const isOwnFile = (address) => /^(chosen|upload):\/\//.test(address);

/** An upload goes by its own name, also where the server gives its place in the store. */
export const fileName = (address) =>
  String(address).replace(/^(chosen:\/\/[\d-]+|upload:\/\/\w+|.*\/uploads\/[0-9a-f]{32})\//, "");

/** Any part of a request, with each file that has been sent under its upload's address. */
export const asSent = (value) =>
  JSON.parse(JSON.stringify(value), (_, one) => uploads.get(one) ?? one);

/** Has `upload(file)` send each file of `value` that has not gone yet, and gives it `asSent`. */
export async function sendFiles(value, upload) {
  const waiting = new Set();
  JSON.stringify(asSent(value), (_, one) => (typeof one === "string" && one.startsWith(CHOSEN) && waiting.add(one), one));
  for (const address of waiting) {
    if (!chosen.has(address)) throw new Error(`The browser no longer holds ${fileName(address)}. Choose it again.`);
    uploads.set(address, await upload(chosen.get(address)));
  }
  return asSent(value);
}
