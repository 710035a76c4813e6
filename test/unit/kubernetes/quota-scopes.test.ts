import { expect, test } from 'vitest';
import { convertPod, convertResourceQuota } from '../../../functions/kubernetes/converters.ts';
import { fitsQuota } from '../../../functions/workloads/surge.ts';

const selectClass = (operator, values?) => ({
  scopeSelector: { matchExpressions: [{ scopeName: 'PriorityClass', operator, values }] },
});

test.for([
  [{ scopes: ['Terminating'] }, { activeDeadlineSeconds: 5 }, true],
  [{ scopes: ['NotTerminating'] }, { activeDeadlineSeconds: 5 }, false],
  [{ scopes: ['BestEffort', 'NotTerminating'] }, {}, true],
  [{ scopes: ['NotBestEffort', 'NotTerminating'] }, {}, false],
  [selectClass('In', ['high']), { priorityClassName: 'high' }, true],
  [selectClass('In', ['high']), { priorityClassName: 'low' }, false],
  [selectClass('NotIn', ['high']), {}, true],
  [selectClass('Exists'), {}, false],
  [selectClass('DoesNotExist'), {}, true],
])('a full quota with %j rejects a BestEffort pod with %j: %s', ([spec, podSpec, expected]) => {
  const quota = convertResourceQuota({ spec, status: { hard: { pods: '0' } } });
  const pod = convertPod({ spec: { containers: [], ...podSpec }, status: { qosClass: 'BestEffort' } });

  expect(!fitsQuota(pod, quota)).toBe(expected);
});
