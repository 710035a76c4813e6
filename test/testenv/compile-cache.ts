// The tests start the same programs hundreds of times, and share one compile cache. The benchmark's cold starts have
// none.
import { createTempDirectory } from './processes.ts';

export function setup() {
  process.env.TESTENV_COMPILE_CACHE = createTempDirectory('compiled');
}
