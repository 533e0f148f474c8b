// Reading the OpenAPI document, which is where the console learns of every job and option.

/** A schema with its reference followed and its "or null" taken off. */
export function resolve(api, schema) {
  const { $ref, anyOf, ...own } = schema;
  if ($ref) return { ...api.components.schemas[$ref.split("/").pop()], ...own };
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  if (choices?.length !== 1) return schema;
  return { ...resolve(api, choices[0]), ...own };
}

/** The schema of each kind of job, by its name. */
export function jobKinds(api) {
  const body = api.paths["/v1/jobs"].post.requestBody.content["application/json"];
  const kinds = body.schema.oneOf.map((choice) => resolve(api, choice));
  return new Map(kinds.map((kind) => [kind.properties.kind.const, kind]));
}

export const choicesOf = (schema) => schema.enum ?? ("const" in schema ? [schema.const] : null);
