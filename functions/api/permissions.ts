import { sortBy, uniq } from 'es-toolkit';

/** A verb on a resource such as `pods/eviction`, in one namespace or cluster-wide. */
export interface Permission {
  verb: string;
  resource: string;
  namespace?: string;
}

/** What a drain or a plan could not do because of missing permissions. */
export interface ReducedRole {
  missingPermissions: string[];
  unavailableFeatures: string[];
  remedy: string;
}

/** Bounds the size of an execution's state. */
const MAX_NAMESPACE_COUNT = 3;

/** Sorts and deduplicates. A permission that is missing in many namespaces is listed once, without a namespace. */
export function mergePermissions(...lists: (Permission[] | undefined)[]): Permission[] | undefined {
  const sorted = sortBy(
    lists.flatMap((list) => list ?? []),
    ['resource', 'verb', 'namespace'],
  );
  const merged = [...Map.groupBy(sorted, ({ verb, resource }) => `${verb} ${resource}`).values()].flatMap((group) => {
    const [{ verb, resource }] = group as [Permission];
    const namespaces = uniq(group.map(({ namespace }) => namespace));
    return namespaces.includes(undefined) || namespaces.length > MAX_NAMESPACE_COUNT
      ? [{ verb, resource }]
      : namespaces.map((namespace) => ({ verb, resource, namespace }));
  });
  return merged.length > 0 ? merged : undefined;
}
