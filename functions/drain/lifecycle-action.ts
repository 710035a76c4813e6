import type { Drain } from '../api/drain-state.ts';
import type { LifecycleAction } from '../model/auto-scaling-group.ts';

export const getLifecycleAction = ({ group, hook, node: { instanceId } }: Drain): LifecycleAction | undefined =>
  group && hook && instanceId ? { groupName: group.name, hookName: hook.name, instanceId } : undefined;
