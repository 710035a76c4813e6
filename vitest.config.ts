import { sortBy } from 'es-toolkit';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Vitest starts large files first. These are small and take minutes, so they would end up running alone. */
const SLOW_FILES = /\/(cdk-deploy|differential|install)\.test\.ts$/;

class SlowFirstSequencer extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return sortBy(await super.sort(files), [
      ({ moduleId }) => Number(!SLOW_FILES.test(moduleId)),
      ({ moduleId }) => Number(!moduleId.includes('/e2e/')),
    ]);
  }
}

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/testenv/compile-cache.ts',
    // End-to-end tests mostly wait for pods, so they benefit from more workers than cores.
    maxWorkers: 4,
    sequence: { sequencer: SlowFirstSequencer },
    testTimeout: 360_000,
    hookTimeout: 240_000,
    // The default of 1 s is too short on a loaded machine.
    expect: { poll: { timeout: 90_000 } },
  },
});
