import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND_MS } from '../../functions/api/duration.ts';

const DIST_DIRECTORY = join(import.meta.dirname, '..', '..', 'dist');
const ERROR_OUTPUT_LINE_COUNT = 8;
const MIN_POLL_INTERVAL_MS = 200;
const MAX_POLL_INTERVAL_MS = 5 * SECOND_MS;

/** Runs kubectl, the Spillway CLI and the CDK CLI. `signal` aborts running commands and polling. */
export function createCommandRunner(workingDirectory: string, kubeContext?: string, signal?: AbortSignal) {
  async function runCommand(command: string, args: string[], input?: string): Promise<string> {
    // A separate process group keeps a second Ctrl-C from killing the cleanup commands. execFile has no such option.
    const child = spawn(command, args, { detached: true, signal });
    child.stdin.on('error', () => {}).end(input);
    const [stdout, stderr, [exitCode]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, 'close'),
    ]);
    if (exitCode === 0) return stdout;
    const lastLines = (stdout + stderr).trim().split('\n').slice(-ERROR_OUTPUT_LINE_COUNT).join('\n');
    throw new Error(lastLines || `${command} exited with code ${exitCode}`);
  }

  return {
    runKubectl: (args: string[], input?: string) =>
      runCommand('kubectl', [...(kubeContext ? ['--context', kubeContext] : []), ...args], input),
    runSpillway: (...args: string[]) => runCommand(process.execPath, [join(DIST_DIRECTORY, 'spillway.js'), ...args]),
    runCdk: (...args: string[]) =>
      runCommand('cdk', [
        ...args,
        `--app=node "${join(DIST_DIRECTORY, 'app.js')}"`,
        `--context=config=${join(workingDirectory, 'spillway.yaml')}`,
        `--output=${join(workingDirectory, 'cdk.out')}`,
        '--no-notices',
      ]),

    /** Polls with backoff until `probe` returns a truthy value, and returns that value. */
    async waitUntil<Value>(
      description: string,
      timeoutMs: number,
      probe: () => Promise<Value | undefined | false>,
    ): Promise<Value> {
      for (const startedAt = Date.now(); Date.now() - startedAt < timeoutMs;) {
        const value = await probe();
        if (value) return value;
        const intervalMs = Math.min(MAX_POLL_INTERVAL_MS, MIN_POLL_INTERVAL_MS + (Date.now() - startedAt) / 10);
        await sleep(intervalMs, undefined, { signal });
      }
      throw new Error(`timed out after ${timeoutMs / SECOND_MS} s waiting for ${description}`);
    },
  };
}

export type CommandRunner = ReturnType<typeof createCommandRunner>;
