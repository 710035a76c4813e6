import { expect, test } from 'vitest';
import { convertContainerStatuses } from '../../../functions/kubernetes/container-statuses.ts';
import { T0 } from '../factories.ts';

const waiting = (reason) => ({ state: { waiting: { reason } } });
const RUNNING = { state: { running: { startedAt: new Date(T0).toISOString() } } };

const convertStatus = (status, startupProbe?) =>
  convertContainerStatuses({
    spec: { containers: [{ name: 'main', startupProbe }] },
    status: { containerStatuses: [{ name: 'main', restartCount: 0, ...status }] },
  }).startup;

test.each([
  ...['ErrImagePull', 'ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull'].map((reason) => [reason, true]),
  ['CreateContainerConfigError', true],
  ['CreateContainerError', true],
  ['RunContainerError', true],
  ['CrashLoopBackOff', false],
  ['ContainerCreating', false],
])('the waiting reason %s means cannotStart: %s', (reason, expected) => {
  expect(convertStatus(waiting(reason)).cannotStart).toBe(expected);
});

test.each([
  ['StartError', true],
  ['Error', false],
])('CrashLoopBackOff after the termination reason %s means cannotStart: %s', (reason, expected) => {
  const status = { ...waiting('CrashLoopBackOff'), lastState: { terminated: { reason } } };

  expect(convertStatus(status).cannotStart).toBe(expected);
});

test.each([
  ['the defaults', { started: false }, {}, T0 + 30_000],
  ['a delay', { started: false }, { initialDelaySeconds: 5, periodSeconds: 2, failureThreshold: 10 }, T0 + 25_000],
  ['a probe that has passed', { started: true }, {}, undefined],
  ['a restarted container', { started: false, restartCount: 1 }, {}, undefined],
])('the end of a startupProbe with %s', (_, status, probe, expected) => {
  expect(convertStatus({ ...RUNNING, ...status }, probe).startupProbeEndsAt).toBe(expected);
});
