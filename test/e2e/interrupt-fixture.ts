import { waitUntil } from '../testenv/processes.ts';

/**
 * Options for `planAndDrain` that send SIGINT once the drain has recorded an Event with `reason`. A short `--timeout`
 * would also end a blocked drain, but on a slow machine it can expire before the drain has met the blocker.
 */
export const interruptOnEvent = ({ cluster }, reason) => ({
  compareWithPlan: true,
  async duringDrain({ child }) {
    await waitUntil(`an Event with reason ${reason}`, async () =>
      (await cluster.listEvents()).some((event) => event.reason === reason),
    );
    child.kill('SIGINT');
  },
});
