// Tasks that outlive the call that started them. Simulator errors are collected here, so that no caller can swallow
// them.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export function createBackgroundTasks() {
  const errors = [];
  let controller;

  function cancelTasks() {
    controller?.abort();
    controller = new AbortController();
    setMaxListeners(0, controller.signal);
  }

  function reportError(error) {
    errors.push(error);
    console.error('AWS test environment:', error);
  }

  /** `task` receives a signal that aborts at the next reset. */
  async function startTask(task) {
    const { signal } = controller;
    try {
      return await task(signal);
    } catch (error) {
      if (!signal.aborted) reportError(error);
    }
  }

  cancelTasks();
  return {
    start: startTask,
    cancel: cancelTasks,
    report: reportError,
    /** Returns a function that cancels the task. */
    schedule(delayMs, task) {
      const timerController = new AbortController();
      void startTask(async (signal) => {
        const isDue = await sleep(delayMs, true, { signal: AbortSignal.any([signal, timerController.signal]) }).catch(
          () => false,
        );
        if (isDue) await task(signal);
      });
      return () => timerController.abort();
    },
    throwErrors() {
      const reportedErrors = errors.splice(0);
      if (reportedErrors.length)
        throw new AggregateError(reportedErrors, `The AWS test environment failed: ${reportedErrors[0].message}`);
    },
  };
}
