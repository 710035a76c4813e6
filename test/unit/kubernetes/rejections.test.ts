import { expect, test } from 'vitest';
import { createResponseError } from '../../../functions/kubernetes/errors.ts';
import { convertToRejection } from '../../../functions/kubernetes/rejections.ts';

const REQUEST = { verb: 'create', resource: 'pods', subresource: 'eviction', namespace: 'shop', name: 'web-1' };
const PDB_VIOLATION = "Cannot evict pod as it would violate the pod's disruption budget.";
const formatStatus = (message, reason, cause) =>
  JSON.stringify({ kind: 'Status', message, details: reason && { causes: [{ reason, message: cause }] } });
const PDB_REJECTION = 'a PDB rejection';

test.each([
  [
    429,
    formatStatus(
      PDB_VIOLATION,
      'DisruptionBudget',
      'The disruption budget web needs 2 healthy pods and has 2 currently',
    ),
    undefined,
    PDB_REJECTION,
    1000,
  ],
  [
    429,
    formatStatus(
      PDB_VIOLATION,
      'DisruptionBudget',
      'The disruption budget web is still being processed by the server.',
    ),
    '10',
    PDB_REJECTION,
    1000,
  ],
  [
    500,
    formatStatus('This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.'),
    undefined,
    PDB_REJECTION,
    1000,
  ],
  [429, 'Too many requests, please try again later.\n', '32', 'Throttled', 32_000],
  [
    403,
    formatStatus(
      'unable to create new content in namespace shop because it is being terminated',
      'NamespaceTerminating',
    ),
    undefined,
    'NamespaceTerminating',
    5000,
  ],
  [
    403,
    formatStatus('poddisruptionbudget.policy "web" is forbidden: pdb disruptions allowed is negative'),
    undefined,
    'BudgetOverdrawn',
    5000,
  ],
  [
    403,
    formatStatus(
      'poddisruptionbudget.policy "web" is forbidden: DisruptedPods map too big - too many evictions',
      'DisruptionBudget',
    ),
    undefined,
    'BudgetOverdrawn',
    5000,
  ],
  [
    403,
    formatStatus('pods "web-1" is forbidden: User "x" cannot create resource "pods/eviction"'),
    undefined,
    'Forbidden',
    5000,
  ],
  [401, formatStatus('Unauthorized'), undefined, 'Unauthorized', 5000],
  [
    409,
    formatStatus('the UID in the precondition (1) does not match the UID in record (2)'),
    undefined,
    'Conflict',
    500,
  ],
  [504, formatStatus('Timeout: couldn\'t update PodDisruptionBudget "web" due to conflicts'), '10', 'Conflict', 10_000],
  [400, formatStatus('name in URL does not match name in Eviction object'), undefined, 'ApiError', 500],
  [502, '<html>Bad Gateway</html>', undefined, 'ApiError', 500],
  [
    429,
    formatStatus('admission webhook "x.example" denied the request: budget says no', 'DisruptionBudget'),
    undefined,
    'WebhookDenied',
    5000,
  ],
  [
    422,
    formatStatus("pods \"web-1\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"),
    undefined,
    'WebhookDenied',
    5000,
  ],
  [
    500,
    formatStatus('Internal error occurred: failed calling webhook "x.example": connection refused'),
    undefined,
    'WebhookUnavailable',
    5000,
  ],
])('classifies the eviction response %i %s', (code, body, retryAfter, expectedCode, expectedDelayMs) => {
  const { waitReason, retryAt } = convertToRejection(
    createResponseError('https://cluster', REQUEST, code, body, retryAfter),
    0,
  );
  expect([waitReason?.code ?? PDB_REJECTION, retryAt]).toEqual([expectedCode, expectedDelayMs]);
});
