import type { AffinityTerm, BoundPod, SchedulingSpec } from '../model/scheduling.ts';
import { type Labels, matchesSelector } from '../model/selector.ts';

/** The API server sets this label on every namespace, so a selector on it needs no read. */
const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

type NamespaceLabels = ReadonlyMap<string, Labels>;

export const needsNamespaceLabels = ({ namespaceSelector = [] }: AffinityTerm) =>
  namespaceSelector.some(({ key }) => key !== NAMESPACE_NAME_LABEL);

/** Without `namespaceLabels`, a requirement that needs them is assumed to match. */
export function matchesNamespace(term: AffinityTerm, namespace: string, namespaceLabels?: NamespaceLabels): boolean {
  if (term.namespaces.includes(namespace)) return true;
  const selector = term.namespaceSelector?.filter(({ key }) => namespaceLabels || key === NAMESPACE_NAME_LABEL);
  if (!selector) return false;
  return matchesSelector(selector, { ...namespaceLabels?.get(namespace), [NAMESPACE_NAME_LABEL]: namespace });
}

export const matchesTerm = (term: AffinityTerm, pod: BoundPod, namespaceLabels?: NamespaceLabels) =>
  term.selector !== undefined &&
  matchesSelector(term.selector, pod.labels) &&
  matchesNamespace(term, pod.namespace, namespaceLabels);

/** The scheduler counts a pod toward required pod affinity only if that one pod matches every term. */
export const matchesAllTerms = (terms: AffinityTerm[], pod: BoundPod, namespaceLabels?: NamespaceLabels) =>
  terms.length > 0 && terms.every((term) => matchesTerm(term, pod, namespaceLabels));

/** Those of `pods`, other than `pod` itself, that its required pod affinity selects. They may include its replicas. */
export const listAffinityAnchors = <Anchor extends BoundPod>(pod: SchedulingSpec, pods: Anchor[]): Anchor[] =>
  pod.podAffinityTerms.length === 0
    ? []
    : pods.filter((other) => other.uid !== pod.uid && matchesAllTerms(pod.podAffinityTerms, other));
