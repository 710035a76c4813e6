// Records when the `--exec` commands of CLI runs start, and until when they are certain to have been running.
import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createTempDirectory } from './processes.ts';

const POLL_INTERVAL_MS = 25;

function isProcessAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export function createExecRecorder() {
  const commands = new Map();
  let directory;
  let timer;

  function pollCommands() {
    for (const fileName of directory ? readdirSync(directory) : []) {
      const [runId, pid, node] = fileName.split(' ');
      const command = commands.getOrInsertComputed(fileName, () => {
        const startedAt = statSync(join(directory, fileName)).mtimeMs;
        return { runId, node, pid: Number(pid), startedAt, lastAliveAt: startedAt, hasExited: false };
      });
      const now = Date.now();
      command.hasExited ||= !isProcessAlive(command.pid);
      if (!command.hasExited) command.lastAliveAt = now;
    }
  }

  return {
    /** Returns `args` with a prefix in the `--exec` command that creates a file named after the run, shell and node. */
    instrumentArguments(args, runId) {
      return args.map((arg, index) => {
        const flagPrefix = arg.startsWith('--exec=') ? '--exec=' : '';
        const command = arg.slice(flagPrefix.length);
        if ((!flagPrefix && args[index - 1] !== '--exec') || command.trim() === '') return arg;
        directory ??= createTempDirectory('exec-commands');
        timer ??= setInterval(pollCommands, POLL_INTERVAL_MS).unref();
        return `${flagPrefix}: > "${directory}/${runId} $$ $SPILLWAY_NODE"; ${command}`;
      });
    },

    listCommands() {
      pollCommands();
      return [...commands.values()];
    },

    reset() {
      clearInterval(timer);
      timer = undefined;
      for (const fileName of directory ? readdirSync(directory) : []) rmSync(join(directory, fileName));
      commands.clear();
    },
  };
}
