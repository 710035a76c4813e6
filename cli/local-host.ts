import { hash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { attempt } from 'es-toolkit';
import type { LocalHost } from '../functions/drain/context.ts';

/** Containers can share a hostname and not see each other's processes. Only Linux has them, and these files. */
const [, pidNamespace] = attempt(
  () => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/pid'),
);

export const localHost: LocalHost = {
  holder: {
    // A container's user may have no passwd entry.
    name: `${attempt(() => userInfo().username)[1] ?? 'unknown'}@${hostname()}`,
    hostId: hash('sha256', hostname() + pidNamespace).slice(0, 16),
    pid: process.pid,
  },
  isProcessRunning: (pid) => attempt<unknown, NodeJS.ErrnoException>(() => process.kill(pid, 0))[0]?.code !== 'ESRCH',
};
