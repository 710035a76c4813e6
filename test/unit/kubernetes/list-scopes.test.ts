import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { mergeScopes } from '../../../functions/kubernetes/list-scopes.ts';
import { createSelector, formatSelector, matchesSelector } from '../../../functions/model/selector.ts';

test.each([
  [
    2,
    [
      ['shop', 'app in (web,api)'],
      ['blog', 'app in (web)'],
    ],
  ],
  [1, [[undefined, 'app in (web,api)']]],
])('merges scopes with the same label keys, cluster-wide above %i namespaces', (maxNamespaceCount, expected) => {
  const scopes = [
    ['shop', 'web'],
    ['shop', 'api'],
    ['blog', 'web'],
  ].map(([namespace, app]) => ({ namespace, selector: createSelector({ app }) }));
  expect(
    mergeScopes(scopes, maxNamespaceCount).map(({ namespace, selector }) => [namespace, formatSelector(selector)]),
  ).toEqual(expected);
});

test('the merged scopes select every pod that an original scope selects', async () => {
  const [key, value, namespace] = [
    fc.constantFrom('app', 'tier'),
    fc.constantFrom('x', 'y'),
    fc.constantFrom('n1', 'n2'),
  ];
  const requirement = fc.record({
    key,
    operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist'),
    values: fc.uniqueArray(value, { minLength: 1 }),
  });
  const scopes = fc.array(fc.record({ namespace, selector: fc.array(requirement, { maxLength: 3 }) }));
  const property = fc.property(
    scopes,
    namespace,
    fc.dictionary(key, value),
    fc.nat(2),
    (originalScopes, podNamespace, labels, maxNamespaceCount) => {
      const selects = (scope) =>
        (scope.namespace ?? podNamespace) === podNamespace && matchesSelector(scope.selector, labels);
      fc.pre(originalScopes.some(selects));
      expect(mergeScopes(originalScopes, maxNamespaceCount).some(selects)).toBe(true);
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 1000 });
});
