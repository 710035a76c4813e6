// Formats a section's result: `{ title, tables, notes, targetResults }`. A table row maps column names to cell values.
import { countBy } from 'es-toolkit';

const createFormatter = (format) => (value) => (Number.isFinite(value) ? format(value) : 'n/a');

export const formatSeconds = createFormatter((durationMs) => `${(durationMs / 1000).toFixed(1)} s`);
export const formatMilliseconds = createFormatter((durationMs) => `${Math.round(durationMs)} ms`);
export const formatRatio = createFormatter((ratio) => `${ratio.toFixed(2)}x`);
export const formatMegabytes = createFormatter((megabytes) => `${Math.round(megabytes)} MB`);
export const formatDollars = createFormatter((dollars) => `$${dollars.toPrecision(2)}`);
export const formatRunDuration = ({ durationMs, hasTimedOut }) => (hasTimedOut ? 'timeout' : formatSeconds(durationMs));

function formatMarkdownTable(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const cells = rows.map((row) => columns.map((column) => String(row[column] ?? '')));
  const widths = columns.map((column, index) => Math.max(column.length, ...cells.map((row) => row[index].length)));
  const formatRow = (row) => `| ${row.map((cell, index) => cell.padEnd(widths[index])).join(' | ')} |`;
  return [columns, widths.map((width) => '-'.repeat(width)), ...cells].map(formatRow).join('\n');
}

/** Lists every target that is not met, and counts all of them by status. */
export function formatTargetResults(targetResults) {
  const counts = countBy(targetResults, ({ status }) => status);
  const totals = ['met', 'missed', 'invalid', 'inapplicable'].map((status) => `${counts[status] ?? 0} ${status}`);
  return [
    ...targetResults
      .filter(({ status }) => status !== 'met')
      .map(({ status, message }) => `${status.toUpperCase()} ${message}`),
    `Targets: ${totals.join(', ')}`,
  ].join('\n');
}

export function formatSection({ title, tables, notes = [], targetResults }) {
  const blocks = [title, ...tables.map(formatMarkdownTable), notes.join('\n'), formatTargetResults(targetResults)];
  return `\n${blocks.filter(Boolean).join('\n\n')}`;
}
