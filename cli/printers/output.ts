import { sanitizeLine } from '../../functions/messages/text.ts';

/** Keeps the indentation, and removes everything that a terminal would interpret. */
export const sanitizeOutputLine = (line: string) => (/^ */.exec(line)?.[0] ?? '') + sanitizeLine(line, 20_000);

export const printLines = (lines: string[], stream: NodeJS.WriteStream = process.stdout) =>
  stream.write(lines.map((line) => `${sanitizeOutputLine(line)}\n`).join(''));

/** JSON escapes only the C0 controls. DEL and the C1 controls are escaped too, because a terminal may show the report. */
export const printJson = (value: unknown) =>
  process.stdout.write(
    `${JSON.stringify(value, null, 2).replaceAll(/[\u007f-\u009f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`)}\n`,
  );
