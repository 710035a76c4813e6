import { chunk } from 'es-toolkit';
import { formatSelector, type Selector } from '../model/selector.ts';

export interface ListScope {
  namespace: string;
  selector: Selector;
}

const MAX_SCOPES_PER_REQUEST = 100;

const listInRequirements = ({ selector }: ListScope) => selector.filter(({ operator }) => operator === 'In');

function mergeSimilarScopes(scopes: ListScope[]): { namespace?: string; selector: Selector } {
  const [first] = scopes as [ListScope];
  const requirementsByKey = Map.groupBy(scopes.flatMap(listInRequirements), ({ key }) => key);
  const merged = [...requirementsByKey].map(([key, requirements]) => ({
    key,
    operator: 'In',
    values: [...new Set(requirements.flatMap(({ values = [] }) => values))],
  }));
  return {
    namespace: scopes.every(({ namespace }) => namespace === first.namespace) ? first.namespace : undefined,
    selector: merged.length > 0 ? merged : first.selector,
  };
}

/**
 * Merges scopes into few list requests that return a superset of what they select: one per set of label keys, and per
 * namespace unless there are more than `maxNamespaceCount`.
 */
export function mergeScopes(scopes: ListScope[], maxNamespaceCount: number) {
  const isClusterWide = new Set(scopes.map(({ namespace }) => namespace)).size > maxNamespaceCount;
  const getMergeKey = (scope: ListScope) => {
    const keys = listInRequirements(scope).map(({ key }) => key);
    if (keys.length === 0) return `${scope.namespace} selector ${formatSelector(scope.selector)}`;
    return `${isClusterWide ? '' : scope.namespace} keys ${keys.toSorted().join()}`;
  };
  return [...Map.groupBy(scopes, getMergeKey).values()].flatMap((similar) =>
    chunk(similar, MAX_SCOPES_PER_REQUEST).map(mergeSimilarScopes),
  );
}
