import { expect, test } from 'vitest';
import { settingsCodec } from '../../../functions/api/settings.ts';
import { readFixture } from '../format-v1.ts';

const { cluster, control } = readFixture('settings');

test("decodes the control function's version 1 settings, and encodes them without loss", () => {
  const settings = settingsCodec.decode(control);

  expect(settings).toEqual({
    ...cluster,
    policy: { batchSize: 40 },
    overrides: { gated: { launchGate: true } },
    terminateHookName: 'spillway-drain-demo',
    launchHookName: 'spillway-gate-demo',
    drainMachineArn: control.drainMachine,
    rolloutMachineArn: control.rolloutMachine,
    clusterFunctionArn: control.clusterFunction,
    reconcilerRuleName: control.sweepRule,
    topicArn: control.topic,
  });
  expect(settingsCodec.encode(settings)).toEqual(control);
});

test('does not rename an override whose group has the name of a stored key', () => {
  expect(settingsCodec.decode({ ...control, overrides: { topic: {} } }).overrides).toEqual({ topic: {} });
});
