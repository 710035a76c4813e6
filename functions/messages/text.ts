/** Makes untrusted text safe for one line of a terminal, a Kubernetes Event or a notification. */
export function sanitizeLine(text: string, maxLength = 400): string {
  const line = text.replaceAll(/ *[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+ */gu, ' ').trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 1)}…` : line;
}

export const formatList = (names: string[], maxCount = 5) =>
  names.slice(0, maxCount).join(', ') + (names.length > maxCount ? ` and ${names.length - maxCount} more` : '');

export const formatCount = (count: number, noun: string) => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Formats in UTC, the one time zone that Lambda and every reader share. The date is omitted if it is today's. */
export function formatTime(timestamp: number, now: number): string {
  const [date, time = ''] = new Date(timestamp).toISOString().split('T');
  return `${date === new Date(now).toISOString().slice(0, 10) ? '' : `${date} `}${time.slice(0, 8)} UTC`;
}

/** Indents every line after the first. */
export const indentContinuation = ([first = '', ...rest]: string[]) => [first, ...rest.map((line) => `  ${line}`)];
