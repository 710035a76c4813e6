import type { KubernetesObject } from '@kubernetes/client-node';
import { attempt, isPlainObject, pick } from 'es-toolkit';

const SECTIONS = ['metadata', 'spec', 'status'] as const;

type Sections = Partial<Record<(typeof SECTIONS)[number], object>>;

/** Go encodes some empty fields as null, which the generated types do not allow. No converter reads `managedFields`. */
function deleteNulls(object: object): void {
  for (const key of Object.keys(object)) {
    const value: unknown = Reflect.get(object, key);
    if (value === null) Reflect.deleteProperty(object, key);
    else if (typeof value === 'object' && key !== 'managedFields') deleteNulls(value);
  }
}

/** Starts from the object's identity, and adds each field with which `convert` does not throw. */
function omitInvalidFields<Item extends KubernetesObject>(item: Item, convert: (item: Item) => unknown) {
  const metadata = pick(item.metadata ?? {}, ['name', 'namespace', 'uid']);
  let validItem: Sections = { metadata, spec: {}, status: {} };
  const omittedFields: string[] = [];
  for (const section of SECTIONS) {
    const fields = (item as Sections)[section];
    for (const [key, value] of Object.entries(isPlainObject(fields) ? fields : {})) {
      const candidate = { ...validItem, [section]: { ...validItem[section], [key]: value } };
      const [error] = attempt(() => convert(candidate as Item));
      if (error) omittedFields.push(`${section}.${key}`);
      else validItem = candidate;
    }
  }
  return { validItem: validItem as Item, omittedFields };
}

/**
 * Returns a converter that omits the fields for which `convert` throws, so that one object cannot fail a list or be
 * missing from it. `assumeWorstCase` makes the result safe without `omittedFields`, such as `spec.volumes`.
 */
export function createTolerantConverter<Item extends KubernetesObject, Model>(
  convert: (item: Item) => Model,
  assumeWorstCase: (model: Model, omittedFields: string[]) => Model = (model) => model,
): (item: Item) => Model {
  return (item) => {
    deleteNulls(item);
    try {
      return convert(item);
    } catch {
      const { validItem, omittedFields } = omitInvalidFields(item, convert);
      return assumeWorstCase(convert(validItem), omittedFields);
    }
  };
}
