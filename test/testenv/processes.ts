// Child processes, ports and temporary directories that never outlive this process.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const repositoryRoot = join(import.meta.dirname, '..', '..');

// No handler runs on SIGKILL, but the kernel always closes a pipe. This script cleans up when it does.
const WATCHDOG_SCRIPT = `
groups=' ' directories=()
while read -r event argument; do
  case $event in
    started) groups="$groups$argument " ;;
    ended) groups=\${groups/ $argument / } ;;
    directory) directories+=("$argument") ;;
  esac
done
for group in $groups; do kill -KILL -- "-$group"; done
sleep 0.2
rm -rf -- "\${directories[@]}"
`;
let watchdog;

function notifyWatchdog(eventName, argument) {
  if (!watchdog) {
    watchdog = spawn('bash', ['-c', WATCHDOG_SCRIPT], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
      env: { PATH: process.env.PATH },
    });
    watchdog.unref();
    watchdog.stdin.unref();
  }
  watchdog.stdin.write(`${eventName} ${argument}\n`);
}

/**
 * A loopback TCP port below the ephemeral range. It stays reserved against other test environments for the life of this
 * process, by holding the UDP port of the same number.
 */
export async function reservePort() {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    const reservation = createSocket('udp4');
    try {
      await once(reservation.bind(port, '127.0.0.1'), 'listening');
      const testServer = createServer();
      await once(testServer.listen(port, '127.0.0.1'), 'listening');
      await once(testServer.close(), 'close');
      reservation.unref();
      return port;
    } catch (error) {
      reservation.close();
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

export function createTempDirectory(name) {
  const directory = mkdtempSync(join(tmpdir(), `spillway-${name}-`));
  notifyWatchdog('directory', directory);
  return directory;
}

const closedPort = await reservePort();
let home;

/** Environment variables that give no access to a developer's credentials or kubeconfig. */
export function createIsolatedEnv(extra = {}) {
  home ??= createTempDirectory('home');
  const tools = [join(repositoryRoot, '.tools', 'bin'), join(repositoryRoot, 'node_modules', '.bin')];
  return {
    PATH: [...tools, process.env.PATH].join(delimiter),
    HOME: home,
    TMPDIR: home,
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: 'testing',
    AWS_REGION: 'us-east-1',
    AWS_DEFAULT_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: `http://127.0.0.1:${closedPort}`,
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_DISABLE_VERSION_CHECK: 'true',
    NODE_COMPILE_CACHE: process.env.TESTENV_COMPILE_CACHE,
    ...extra,
  };
}

function killGroup(pid) {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch (error) {
    // macOS returns EPERM for a group that holds only zombies.
    if (error.code !== 'ESRCH' && error.code !== 'EPERM') throw error;
  }
}

// Each child leads a process group, so that whatever it starts ends with it.
function spawnWatched(command, args, { env = createIsolatedEnv(), cwd, stdio }) {
  const child = spawn(command, args, { env, cwd, stdio, detached: true });
  if (child.pid) {
    notifyWatchdog('started', child.pid);
    child.once('exit', () => {
      killGroup(child.pid);
      notifyWatchdog('ended', child.pid);
    });
  }
  return child;
}

/** Starts a server. `exited` resolves to its exit code, or to the name of the signal that ended it. */
export function startProcess(command, args = [], { env, cwd, logFile } = {}) {
  const log = logFile ? openSync(logFile, 'a') : 'ignore';
  const child = spawnWatched(command, args, { env, cwd, stdio: ['ignore', log, log] });
  if (logFile) closeSync(log);
  const exited = once(child, 'exit').then(([code, signal]) => code ?? signal);
  return {
    pid: child.pid,
    exited,
    async stop() {
      if (child.exitCode === null && child.signalCode === null) killGroup(child.pid);
      await exited;
    },
  };
}

/** Resolves when the command exits, with any exit code. The promise's `child` property is the ChildProcess. */
export function runCommand(command, args = [], { env, cwd, input, keepStdinOpen = false } = {}) {
  const child = spawnWatched(command, args, { env, cwd, stdio: 'pipe' });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  // A command may exit without reading its input.
  child.stdin.on('error', () => {});
  if (!keepStdinOpen) child.stdin.end(input);
  const result = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  return Object.assign(result, { child });
}

/**
 * Polls `probe` until it returns a truthy value. If it throws, polling continues and the error is the timeout's cause.
 */
export async function waitUntil(description, probe, { timeoutMs = 90_000, intervalMs = 50 } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    let cause;
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() >= deadline) {
      throw new Error(
        `Timed out after ${timeoutMs} ms waiting for ${description}${cause ? `: ${cause.message}` : ''}`,
        { cause },
      );
    }
    await sleep(intervalMs);
  }
}
