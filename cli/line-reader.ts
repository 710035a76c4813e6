import { createInterface } from 'node:readline';

/**
 * Reads lines from stdin, and undefined once it is closed. A pipe may provide all of them in advance. In a terminal, a
 * line that was typed before `readLine` is dropped, so that a stray keystroke cannot return a node to service.
 */
export function openLineReader() {
  const reader = createInterface({ input: process.stdin, terminal: false });
  const closed = new Promise<undefined>((resolve) => reader.once('close', resolve));
  const pipedLines = process.stdin.isTTY ? undefined : reader[Symbol.asyncIterator]();
  return {
    readLine: async (): Promise<string | undefined> =>
      pipedLines
        ? (await pipedLines.next()).value
        : Promise.race([closed, new Promise<string>((resolve) => reader.once('line', resolve))]),
    close: () => reader.close(),
  };
}
