import { isatty } from 'node:tty';
import { createLogUpdate } from 'log-update';
import wrapAnsi from 'wrap-ansi';
import { SECOND_MS } from '../../functions/api/duration.ts';
import { printLines, sanitizeOutputLine } from './output.ts';

/** Some callers treat 10 s without output as a dead connection. */
const HEARTBEAT_INTERVAL_MS = 7 * SECOND_MS;
/** In a pipe, a phase that is shorter than this is not printed. */
const MIN_PHASE_MS = SECOND_MS;
const IDLE_LINE = 'waiting for a response';

/** The lines of one drain or rollout. In a pipe they are printed when `summary` changes, or else only as a heartbeat. */
export interface Block {
  key: string;
  summary?: string;
  lines: string[];
}

const eraseCallbacks = new Set<() => void>();
let isTerminalYielded = false;

/** Runs a program that may print a login URL or prompt for input. Until it ends, no screen redraws or reads stdin. */
export async function yieldTerminal<Result>(work: () => Promise<Result>): Promise<Result> {
  const isReading = isatty(0) && process.stdin.readableFlowing;
  for (const erase of eraseCallbacks) erase();
  isTerminalYielded = true;
  if (isReading) process.stdin.pause();
  try {
    return await work();
  } finally {
    isTerminalYielded = false;
    if (isReading) process.stdin.resume();
  }
}

/** Wraps lines at word boundaries, and drops those that do not fit from the end, where the least severe are. */
export function fitToTerminal(lines: string[], columnCount: number, rowCount: number): string[] {
  const wrapped = lines.flatMap((line) => {
    const text = line.trimStart();
    const indent = ' '.repeat(line.length - text.length);
    const parts = wrapAnsi(text, Math.max(1, columnCount - indent.length - 2), { hard: true }).split('\n');
    return parts.map((part, index) => (index === 0 ? indent : `${indent}  `) + part);
  });
  // The cursor occupies the last row.
  return wrapped.length < rowCount
    ? wrapped
    : [...wrapped.slice(0, rowCount - 2), `(${wrapped.length - rowCount + 2} more lines)`];
}

/** Shows progress on stderr: redrawn in a terminal, and as appended lines in a pipe. */
export function openScreen(getBlocks: () => Block[], redraws = process.stderr.isTTY) {
  const logUpdate = redraws ? createLogUpdate(process.stderr, { showCursor: true }) : undefined;
  const history = new Map<string, { summary?: string; changedAt: number; printedSummary?: string }>();
  let lastOutputAt = Date.now();
  let isPrompting = false;

  function writeLines(...lines: string[]) {
    logUpdate?.clear();
    if (isPrompting) process.stderr.write('\n');
    printLines(lines, process.stderr);
    lastOutputAt = Date.now();
  }

  function appendChanges(blocks: Block[]) {
    const now = Date.now();
    const needsHeartbeat = now - lastOutputAt >= HEARTBEAT_INTERVAL_MS;
    for (const { key, summary, lines } of blocks) {
      const previous = history.get(key);
      const changedAt = previous && previous.summary === summary ? previous.changedAt : now;
      const isDue =
        summary !== undefined &&
        summary !== previous?.printedSummary &&
        (needsHeartbeat || now - changedAt >= MIN_PHASE_MS);
      if (isDue || needsHeartbeat) writeLines(...(isDue ? lines : lines.slice(0, 1)));
      history.set(key, { summary, changedAt, printedSummary: isDue ? summary : previous?.printedSummary });
    }
    if (needsHeartbeat && blocks.length === 0) writeLines(IDLE_LINE);
  }

  function render() {
    if (isPrompting || (isTerminalYielded && logUpdate)) return;
    const blocks = getBlocks();
    if (!logUpdate) return appendChanges(blocks);
    const lines = blocks.flatMap((block) => block.lines.map(sanitizeOutputLine));
    if (lines.length > 0)
      return logUpdate(fitToTerminal(lines, process.stderr.columns || 80, process.stderr.rows || 24).join('\n'));
    return Date.now() - lastOutputAt >= MIN_PHASE_MS ? logUpdate(IDLE_LINE) : logUpdate.clear();
  }

  const erase = () => logUpdate?.clear();
  eraseCallbacks.add(erase);
  const timer = setInterval(render, logUpdate ? 100 : SECOND_MS / 4);
  return {
    writeLines,
    render,
    /** In a terminal, rendering pauses until the answer arrives. In a pipe it continues. */
    async prompt<Answer>(question: string, readAnswer: () => Promise<Answer>): Promise<Answer> {
      logUpdate?.clear();
      isPrompting = process.stdin.isTTY && process.stderr.isTTY;
      process.stderr.write(`${sanitizeOutputLine(question)}${isPrompting ? ' ' : '\n'}`);
      return readAnswer().finally(() => {
        isPrompting = false;
      });
    },
    [Symbol.dispose]() {
      clearInterval(timer);
      eraseCallbacks.delete(erase);
      erase();
    },
  };
}

export type Screen = ReturnType<typeof openScreen>;
