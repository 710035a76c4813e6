import { expect, test } from 'vitest';
import { resolvePolicy } from '../../../functions/api/policy.ts';
import { ACTIONS } from '../../../functions/drain/actions.ts';
import { needsLocalVolumeCheck } from '../../../functions/drain/local-volumes.ts';

test.each([
  [{}, ['replace', 'retire']],
  [{ force: true, deleteEmptydirData: true }, ['replace', 'retire']],
  [{ deleteLocalVolumeData: true }, []],
])('with %j, local volumes are checked for the actions %j', (options, expected) => {
  expect(Object.keys(ACTIONS).filter((action) => needsLocalVolumeCheck(action, resolvePolicy(options)))).toEqual(
    expected,
  );
});
