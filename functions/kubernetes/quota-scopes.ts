import type { V1Pod, V1ResourceQuotaSpec } from '@kubernetes/client-node';
import type { Labels, Selector } from '../model/selector.ts';

const EVALUATED_SCOPES = ['Terminating', 'NotTerminating', 'BestEffort', 'NotBestEffort', 'PriorityClass'];

/** The ResourceQuota scopes that the pod is in, as labels. Only `PriorityClass` has a value. */
export const convertPodScopes = ({ spec, status }: V1Pod): Labels => ({
  [spec?.activeDeadlineSeconds === undefined ? 'NotTerminating' : 'Terminating']: '',
  [status?.qosClass === 'BestEffort' ? 'BestEffort' : 'NotBestEffort']: '',
  ...(spec?.priorityClassName && { PriorityClass: spec.priorityClassName }),
});

/** A selector for the result of `convertPodScopes`. Undefined if the quota has any other scope. */
export function convertQuotaScopes({ scopes = [], scopeSelector }: V1ResourceQuotaSpec = {}): Selector | undefined {
  const selector = [
    ...scopes.map((key) => ({ key, operator: 'Exists' })),
    ...(scopeSelector?.matchExpressions ?? []).map(({ scopeName, operator, values }) => ({
      key: scopeName,
      operator,
      values,
    })),
  ];
  return selector.every(({ key }) => EVALUATED_SCOPES.includes(key)) ? selector : undefined;
}
