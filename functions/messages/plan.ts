export const PLAN_NOTES = {
  mirrorPod: 'mirror pod',
  daemonSetPod: 'DaemonSet pod',
  protectedPod: 'an eviction would delete its data',
  surge: 'its replacement starts first',
  afterSurge: 'after its surge',
  pendingName: '(to be created)',
};

export const describeSkipAnnotation = (key: string) => `annotated ${key}: skip`;

export const describeExceededQuota = (name: string) => `the usage of ResourceQuota ${name} is above its limit`;
